#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/json_fwd.h"
#include "common/units.h"

namespace fabperf {

struct LatencyMark {
  std::string figure;  ///< As typed: "p99.9".
  Duration most{};
};

/// What a case must reach in order to pass. Zero asks for nothing.
struct Marks {
  std::uint64_t bits_per_s = 0;
  double link_percent = 0;
  std::uint64_t messages_per_s = 0;
  std::vector<LatencyMark> latencies;
  unsigned nics = 0;
  std::uint64_t link_bits_per_s = 0;
  unsigned pcie_width = 0;
  bool no_new_errors = false;
};

/// "p99=3us", or several with commas. A bare time is for p50.
[[nodiscard]] std::vector<LatencyMark> parse_latency_marks(std::string_view text);
[[nodiscard]] std::string format_latency_marks(const std::vector<LatencyMark>& marks);

/// What a case is judged on.
struct Evidence {
  const Json& settings;
  const Json& summary;  ///< Null unless the case ran to its end.
  std::array<const Json*, 2> machines;
  const std::string& risen_errors;
};

/// A case's `marks`: for each, its flag, whether it was met, and a sentence with the figures. What could not be
/// measured has not met its mark.
[[nodiscard]] Json judge(const Marks& marks, const Evidence& evidence);

}  // namespace fabperf
