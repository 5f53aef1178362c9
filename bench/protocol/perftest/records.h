#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "transports/queue_pair.h"

// perftest's wire formats. docs/protocol.md gives the order in which they are exchanged. Each reader takes exactly its
// record's bytes, and throws unless they are well formed.

namespace fabperf::perftest {

/// The release whose handshake and output we follow.
inline constexpr std::string_view imitated_version = "6.06";

struct Version {
  std::string text;
  bool is_fabperf = false;
};

inline constexpr std::size_t version_bytes = 16;
/// perftest reads the number and stops, so the rest of the field can tell another fabperf what we are.
[[nodiscard]] std::string write_version();
/// Also throws for a release whose handshake differs.
[[nodiscard]] Version read_version(std::string_view bytes);

// A "key" is perftest's word for the record of one queue pair. The long form has a GID.
inline constexpr std::size_t short_key_bytes = 59;
inline constexpr std::size_t long_key_bytes = 108;
[[nodiscard]] std::string write_key(const QpInfo& record);
[[nodiscard]] QpInfo read_key(std::string_view bytes);

/// The figures for one size. The two bandwidths are in whichever unit their sender prints.
struct Totals {
  std::uint64_t size = 0;
  std::uint64_t messages = 0;
  double peak = 0;
  double average = 0;
  double millions_per_s = 0;
};

inline constexpr std::size_t totals_bytes = 40;
[[nodiscard]] std::string write_totals(const Totals& totals);
[[nodiscard]] Totals read_totals(std::string_view bytes);

[[nodiscard]] std::string big_endian(std::uint64_t value, std::size_t bytes);

}  // namespace fabperf::perftest
