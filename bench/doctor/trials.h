#pragma once

#include "bench/control/control.h"
#include "transports/host/diagnosis.h"

namespace fabperf {

/// Passes a few verified messages, small and then of many packets, through each backend that the inventory's hardware
/// should support: within each active port, or to the server. `base` names the devices, if the user has.
[[nodiscard]] Findings try_backends(const Json& inventory, const Plan& base, const Destination& destination);

/// The server's examination of itself. Throws if it cannot be reached.
[[nodiscard]] Findings examine_server(const Destination& destination, Duration timeout);

}  // namespace fabperf
