#pragma once

#include "bench/control/control.h"
#include "bench/doctor/inventory.h"
#include "transports/host/checks.h"

namespace fabperf {

/// Sends a few verified messages of 8 bytes and of 64K through each backend that the hardware should support: in
/// loopback on each active port, or to the server. `base` holds the devices that the user named.
[[nodiscard]] Findings try_backends(const Inventory& inventory, const Plan& base, const Destination& destination);

/// The server's findings about its own host. Throws if it cannot be reached.
[[nodiscard]] Findings check_server(const Destination& destination, Duration timeout);

}  // namespace fabperf
