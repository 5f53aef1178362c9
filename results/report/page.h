#pragma once

#include <optional>
#include <span>

#include "results/gate/comparison.h"
#include "results/model/stored.h"

namespace fabperf {

/// One HTML page with no script, which loads nothing. The last of `runs` is shown in full, the one before it beside
/// it, and three or more as trends.
void write_report(std::span<const Stored> runs, const std::optional<Comparison>& comparison, const Emit& emit);

}  // namespace fabperf
