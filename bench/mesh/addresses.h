#pragma once

#include <string>
#include <vector>

#include "common/json_fwd.h"

namespace fabperf::mesh {

/// This rank's `network` (the same for ranks that share a loopback interface) and its `addresses`.
[[nodiscard]] Json describe_addresses();

/// For each rank, the address that the others reach it at: on `interface` if that is given, and otherwise on the
/// subnet that most hosts share. An address that several hosts have, such as a container bridge's, is never taken.
[[nodiscard]] std::vector<std::string> choose_addresses(const std::vector<Json>& introductions,
                                                        const std::string& interface);

}  // namespace fabperf::mesh
