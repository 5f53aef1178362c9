#pragma once

#include "bench/mesh/roster.h"

namespace fabperf::mesh {

/// Pairs that run together.
using Round = std::vector<Pair>;

/// Throws a usage error for a job that is too small or too large for its pattern.
[[nodiscard]] std::vector<Round> schedule(const Job& job, const Roster& roster);

}  // namespace fabperf::mesh
