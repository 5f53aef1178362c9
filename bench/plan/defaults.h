#pragma once

#include "bench/plan/plan.h"

namespace fabperf {

/// Fills in the defaults that need no device, and throws a usage error for options that do not go together.
void complete_plan(Plan& plan);

}  // namespace fabperf
