#pragma once

#include "bench/plan/plan.h"

namespace fabperf {

/// Throws a usage error, with the reason, for options of a plan that do not go together.
void check_plan(const Plan& plan);

/// The first flag in the plan that only verbs and rdma_cm can apply, or "".
[[nodiscard]] std::string verbs_only_flag(const Plan& plan);

}  // namespace fabperf
