#pragma once

#include "bench/plan/plan.h"

namespace fabperf {

/// Throws a usage error, with the reason, for options of a settled plan that do not go together.
void check_plan(const Plan& plan);

}  // namespace fabperf
