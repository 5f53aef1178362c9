#pragma once

#include "bench/control/control.h"
#include "bench/doctor/inventory.h"
#include "transports/host/checks.h"

namespace fabperf {

struct TrialPath {
  Plan plan;  ///< With its backend, and in loopback its port.
  /// It needs rdma_cm, but the port can also be connected without. A missing IP address is then no fault.
  bool has_optional_rdma_cm = false;
  bool lacks_address = false;  ///< The same, and it is known to have no IP address.
};

/// Each backend that the hardware should support: in loopback on each active port, or to the server. `base` holds the
/// devices that the user named.
[[nodiscard]] std::vector<TrialPath> trial_paths(const Inventory& inventory, const Plan& base,
                                                 const Destination& destination);

/// Sends a few verified messages of 8 bytes and of 64K on each of those paths.
[[nodiscard]] Findings try_backends(const Inventory& inventory, const Plan& base, const Destination& destination);

/// The server's findings about its own host. Throws if it cannot be reached.
[[nodiscard]] Findings check_server(const Destination& destination, Duration timeout);

}  // namespace fabperf
