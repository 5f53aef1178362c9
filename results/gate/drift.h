#pragma once

#include <cstddef>
#include <vector>

#include "results/gate/statistics.h"

namespace fabperf {

// How far one side's figures changed over time. Values are logarithms, in the order in which they were measured.

/// Of one case, between its halves and between its files. `counts` says how many of the values each file gave.
[[nodiscard]] double drift_of_case(const Sample& logs, const std::vector<std::size_t>& counts);

/// Of the machine, from round to round. The cases of a round share the machine's speed but not their noise, so their
/// median shows a drift that is too small to see in one case. With too few cases, it is 0.
[[nodiscard]] double drift_of_machine(std::vector<Sample> cases);

}  // namespace fabperf
