#pragma once

#include "results/mesh/diagnosis.h"

namespace fabperf::mesh {

/// What a NIC does as initiator and as target, for example "sending" and "receiving".
using RoleWords = std::array<const char*, 2>;

/// Fills in the findings and the lists of hosts. A run that is not complete has no good hosts.
void add_findings(MeshOverview& overview, const std::vector<Nic>& nics, const std::vector<PairResult>& results,
                  const Diagnosis& diagnosis, RoleWords roles, bool is_complete);

}  // namespace fabperf::mesh
