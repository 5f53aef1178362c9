#pragma once

#include "results/model/result.h"

namespace fabperf {

// What the commands print of finished work.

void print_results(const Result& result);
void print_comparison(const Comparison& comparison);
/// Shows each missed mark as an error, and returns whether there was one.
[[nodiscard]] bool show_missed_marks(const Result& result);
/// On a terminal only: bars for each sweep, and for latency percentiles.
void print_plots(const Result& result);

}  // namespace fabperf
