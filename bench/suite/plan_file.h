#pragma once

#include "bench/suite/suite.h"
#include "common/text_source.h"

namespace fabperf {

inline constexpr const char* plan_schema = "fabperf.plan/1";
inline constexpr std::uint64_t most_plan_bytes = std::uint64_t{16} << 20U;

[[nodiscard]] std::vector<std::string> plan_names();

// `flags` override the plan. Every fault is a usage error with its place.
[[nodiscard]] Suite read_plan(TextSource& source, const Typed& flags);
/// `word` is a file, or else one of plan_names.
[[nodiscard]] Suite read_plan(const std::string& word, const Typed& flags);

/// Sets an option, and drops any that it stands in place of: a count replaces a duration.
void override_option(Typed& typed, const std::string& name, const std::string& text);

}  // namespace fabperf
