#pragma once

#include <string>
#include <vector>

#include "bench/plan/plan.h"

namespace fabperf {

/// What a workload adds under its row of the table: asked and achieved, loss, each part of a mix, fairness, CPU cost.
[[nodiscard]] std::vector<std::string> remarks_on(const Plan& plan, const Json& settings, const Json& repetition);

}  // namespace fabperf
