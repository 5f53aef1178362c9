#pragma once

#include "results/mesh/inquiry.h"

namespace fabperf::mesh {

/// What an end does when it initiates, and when it is the target: "sending" and "receiving", say.
using RoleWords = std::array<const char*, 2>;

/// The `findings`, and the `good_hosts`, `bad_hosts` and `undecided_hosts`, of a document's `mesh`. A run that was cut
/// short calls no host good.
[[nodiscard]] Json findings_of(const std::vector<End>& ends, const std::vector<Trial>& trials, const Inquiry& inquiry,
                               RoleWords roles, bool is_whole);

}  // namespace fabperf::mesh
