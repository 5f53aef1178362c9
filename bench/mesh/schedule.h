#pragma once

#include "bench/mesh/rank_table.h"

namespace fabperf::mesh {

/// Throws a usage error for a job that is too small or too large for its pattern.
[[nodiscard]] std::vector<Round> schedule(const Job& job, const RankTable& ranks);

}  // namespace fabperf::mesh
