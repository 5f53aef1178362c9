#pragma once

#include <map>
#include <string>
#include <vector>

#include "bench/plan/plan.h"
#include "common/json_fwd.h"
#include "results/model/setting.h"

// What the option table says about a case's `settings`.

namespace fabperf {

[[nodiscard]] const std::vector<Setting>& settings_table();

/// Adds the settings that follow from the plan alone, for the case with this message size.
void add_plan_settings(Json& settings, const Plan& plan, std::uint64_t size);

/// The options, as they would be typed, that make `plan` repeat what a baseline with these settings chose by itself.
[[nodiscard]] std::map<std::string, std::string> replayed_options(const Json& settings, const Plan& plan);

}  // namespace fabperf
