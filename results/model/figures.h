#pragma once

#include <array>
#include <optional>
#include <string>

#include "results/model/measurement.h"

// The arithmetic from raw counts to the figures in a result document.

namespace fabperf {

enum class LatencyKind : std::uint8_t { none, half_round_trip, round_trip, call };

struct CaseIdentity {
  std::string name;
  std::string test;
  std::string op;
  std::uint64_t size_bytes = 0;
  LatencyKind latency = LatencyKind::none;
  std::vector<std::pair<std::string, std::uint64_t>>
      parts;  ///< A mix's operations and sizes. `size_bytes` is their mean.
};

inline constexpr const char* result_schema = "fabperf.result/1";
inline constexpr std::array<const char*, 2> end_names{"client", "server"};

/// The client's measurement, then the server's. Either may be missing after a failure.
using EndMeasurements = std::array<std::optional<Measurement>, 2>;

[[nodiscard]] Json rate_figures(const CaseIdentity& identity, double messages_per_s);
[[nodiscard]] Json latency_figures(const CaseIdentity& identity, const Histogram& round_trips);
[[nodiscard]] Json interval_figures(const CaseIdentity& identity, const Interval& interval, std::uint64_t start_ns,
                                    std::uint64_t elapsed_ns);

/// One entry of a case's `repetitions`. `directions` is 2 when both ends initiate.
[[nodiscard]] Json repetition_figures(const CaseIdentity& identity, const EndMeasurements& ends,
                                      std::size_t directions);

[[nodiscard]] Json loss_figures(std::uint64_t sent, std::uint64_t lost);
/// How evenly some rates lie: their extremes, their median, and Jain's index, which is 1 when all are equal.
[[nodiscard]] Json fairness_figures(const std::vector<double>& rates);

/// The messages a second in a flow's best interval; 0 if it has no intervals.
[[nodiscard]] double peak_rate(const Json& flow);

/// The slower of the two ends' links; 0 if either is unknown.
[[nodiscard]] double link_rate_gbps(const std::array<const Json*, 2>& machines);

}  // namespace fabperf
