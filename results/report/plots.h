#pragma once

#include <span>

#include "results/model/stored.h"

namespace fabperf {

// Which charts a report has. Each gives its figures, or "". `old` may be null, and is drawn dashed.

[[nodiscard]] std::string plot_rates(const Stored& result, const Stored* old);
[[nodiscard]] std::string plot_latencies(const Stored& result, const Stored* old);
[[nodiscard]] std::string plot_series(const Stored& result);
/// `runs` are in order of time.
[[nodiscard]] std::string plot_trends(std::span<const Stored* const> runs);

/// Latency against the throughput of the load beside it.
[[nodiscard]] std::string plot_loads(const Stored& result);

}  // namespace fabperf
