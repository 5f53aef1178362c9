#pragma once

#include "bench/worker/backends.h"

namespace fabperf {

// Whatever opens a device outside a run does so in a process of its own, which may crash or hang without taking the
// command with it. Both throw if it does.

/// The word on the command line that makes this program that process.
inline constexpr const char* probe_command = "internal-probe";

/// The backends, the RDMA ports with their GIDs, and libfabric's providers.
[[nodiscard]] Json take_inventory();
[[nodiscard]] Json measure_capacity(const std::string& device, const CapacityBounds& bounds);

void run_probe();

}  // namespace fabperf
