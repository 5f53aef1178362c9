#pragma once

#include "bench/plan/options.h"
#include "results/model/result.h"

namespace fabperf {

/// Such as "/qps=8".
[[nodiscard]] std::string name_part(const Option& option, const Plan& plan);

[[nodiscard]] CaseIdentity identify_case(const Plan& plan, std::uint64_t size);
/// Those of one connection, in the order that its workers number them.
[[nodiscard]] std::vector<CaseIdentity> identify_cases(const Plan& plan);

}  // namespace fabperf
