#pragma once

#include "transports/endpoint.h"

namespace fabperf::verbs {

/// Takes contexts, then queue pairs, then registered memory, each until its bound or a refusal, and gives each back
/// before it starts on the next. Returns how many it got, and what stopped it.
[[nodiscard]] Json probe_capacity(const std::string& device, const CapacityBounds& bounds, SetupMonitor& pulse);

}  // namespace fabperf::verbs
