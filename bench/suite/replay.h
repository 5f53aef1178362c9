#pragma once

#include <span>

#include "bench/suite/suite.h"
#include "results/gate/fingerprint.h"
#include "results/model/stored.h"

namespace fabperf {

/// Has each case use what fabperf chose for it in the baseline, so that a changed default is not taken for a changed
/// fabric. What the plan sets, and what is expected to change, is left alone; so are the cases' names.
void replay_settings(std::vector<SuiteCase>& cases, std::span<const Stored> baseline, const Expectations& expected);

}  // namespace fabperf
