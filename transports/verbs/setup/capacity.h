#pragma once

#include "transports/endpoint.h"

namespace fabperf::verbs {

/// Allocates contexts, then queue pairs, then registered memory, each until its bound or a failure. It releases each
/// kind before it starts on the next.
[[nodiscard]] Capacity probe_capacity(const std::string& device, const CapacityBounds& bounds, SetupMonitor& monitor);

}  // namespace fabperf::verbs
