#pragma once

#include "results/gate/comparison.h"
#include "results/model/stored.h"

namespace fabperf {

// What the commands print of finished work.

void print_results(const Stored& result);
void print_comparison(const Comparison& comparison);
/// Shows each missed mark as an error, and returns whether there was one.
[[nodiscard]] bool show_missed_marks(const Stored& result);
/// On a terminal only: bars for each sweep, and for latency percentiles.
void print_plots(const Stored& result);

}  // namespace fabperf
