#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/address.h"
#include "common/error.h"

namespace fabperf::stock {

// The stock programs' wire formats. docs/protocol.md gives the order in which they are swapped.

/// One queue pair, as either program describes it.
struct Record {
  std::uint16_t lid = 0;
  std::uint32_t reads = 0;
  std::uint32_t number = 0;
  std::uint32_t sequence = 0;
  std::uint32_t key = 0;
  std::uint64_t address = 0;
  std::optional<Address> gid;

  bool operator==(const Record&) const = default;
};

inline constexpr std::size_t version_bytes = 16;
inline constexpr std::size_t short_key_bytes = 59;
inline constexpr std::size_t long_key_bytes = 108;
inline constexpr std::size_t pingpong_bytes = 52;

/// The release whose handshake and output we follow.
inline constexpr std::string_view imitated_version = "6.06";

struct Version {
  std::string text;
  bool is_fabperf = false;
};

/// perftest reads the number and stops, so the rest of the field can tell another fabperf what we are.
[[nodiscard]] std::string own_greeting();

// Each reader takes exactly its record's bytes, and throws unless they are well formed.

/// Also throws for a release whose handshake differs.
[[nodiscard]] Version read_greeting(std::string_view bytes);
[[nodiscard]] std::string write_key(const Record& record);
[[nodiscard]] Record read_key(std::string_view bytes);
[[nodiscard]] std::string write_pingpong(const Record& record);
[[nodiscard]] Record read_pingpong(std::string_view bytes);

/// perftest's figures for one size. The two bandwidths are in whichever unit their sender prints.
struct Totals {
  std::uint64_t size = 0;
  std::uint64_t messages = 0;
  double peak = 0;
  double average = 0;
  double millions_per_s = 0;
};

inline constexpr std::size_t report_bytes = 40;
[[nodiscard]] std::string write_report(const Totals& report);
[[nodiscard]] Totals read_report(std::string_view bytes);

[[nodiscard]] std::string big_endian(std::uint64_t value, std::size_t bytes);

/// The error for a peer that has left the expected sequence.
[[nodiscard]] Error mismatch(const std::string& detail);

}  // namespace fabperf::stock
