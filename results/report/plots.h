#pragma once

#include <span>

#include "results/model/result.h"

namespace fabperf {

// Which charts a report has. Each returns HTML <figure> elements, or "". `old` may be null, and is drawn dashed.

[[nodiscard]] std::string plot_rates(const Result& result, const Result* old);
[[nodiscard]] std::string plot_latencies(const Result& result, const Result* old);
[[nodiscard]] std::string plot_series(const Result& result);
/// `runs` are in order of time.
[[nodiscard]] std::string plot_trends(std::span<const Result* const> runs);

/// Latency against the throughput of --load.
[[nodiscard]] std::string plot_loads(const Result& result);

}  // namespace fabperf
