#pragma once

#include "bench/suite/suite.h"
#include "common/name_filter.h"
#include "common/text_source.h"

namespace fabperf {

inline constexpr const char* plan_schema = "fabperf.plan/1";
inline constexpr std::uint64_t most_plan_bytes = std::uint64_t{16} << 20U;

[[nodiscard]] std::vector<std::string> plan_names();

// `flags` override the plan. Every mistake gives a usage error with its line and column.
[[nodiscard]] Suite read_plan(TextSource& source, const OptionValues& flags);
/// `word` is a file, or else one of plan_names. Only the cases that `filter` picks are returned.
[[nodiscard]] Suite read_plan(const std::string& word, const OptionValues& flags, const NameFilter& filter = {});

/// Sets an option, and removes any that excludes it: --iters replaces --duration.
void override_option(OptionValues& chosen, const std::string& name, const std::string& text);

}  // namespace fabperf
