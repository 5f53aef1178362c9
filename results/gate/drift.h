#pragma once

#include <cstddef>
#include <vector>

#include "results/gate/statistics.h"

namespace fabperf {

// How far one side of a comparison moved by itself. Values are logarithms, in the order in which they were measured.

/// Of one case, between its halves and between its files. `counts` says how many of the values each file gave.
[[nodiscard]] double drift_of_case(const Sample& logs, const std::vector<std::size_t>& counts);

/// Of the machine, from round to round. The cases of a round share its mood but not their noise, so their median shows
/// a drift too small for any one of them to show. With too few cases to tell the two apart, it is 0.
[[nodiscard]] double drift_of_machine(std::vector<Sample> cases);

}  // namespace fabperf
