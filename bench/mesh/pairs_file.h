#pragma once

#include "bench/mesh/schedule.h"

namespace fabperf::mesh {

/// A line names the end that initiates, then its target. Each pair goes in the first round where both ends are free.
[[nodiscard]] std::vector<Round> read_pairs(const std::string& path, const Roster& roster, bool crosses_rails);

}  // namespace fabperf::mesh
