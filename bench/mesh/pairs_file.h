#pragma once

#include "bench/mesh/rank_table.h"

namespace fabperf::mesh {

/// Each line names an initiator and a target. A pair goes in the first round in which both NICs are free.
[[nodiscard]] std::vector<Round> read_pairs(const std::string& path, const RankTable& ranks, bool crosses_rails);

}  // namespace fabperf::mesh
