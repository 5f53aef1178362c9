#pragma once

#include <string>
#include <vector>

#include "bench/plan/plan.h"
#include "results/model/settings.h"

namespace fabperf {

/// The lines under a row of the table: asked and achieved rate, loss, each part of a mix, fairness, CPU cost.
[[nodiscard]] std::vector<std::string> row_notes(const Plan& plan, const Settings& settings,
                                                 const FullRepetition& repetition);

}  // namespace fabperf
