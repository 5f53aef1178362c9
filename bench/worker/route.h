#pragma once

#include <string>
#include <vector>

#include "bench/protocol/peer.h"
#include "bench/worker/backends.h"
#include "transports/host/port_choice.h"

namespace fabperf {

struct Hardware {
  std::vector<Port> usable;   ///< What libibverbs can drive.
  std::vector<Port> present;  ///< What the kernel has, except for the NICs that a container was not given.
  std::vector<Port> slingshot;
  bool has_driverless_card = false;  ///< An InfiniBand card is on the PCI bus, but the kernel has no RDMA device.
  bool (*has_provider)(const std::string&) = nullptr;  ///< It loads libfabric, so ask only where there is a choice.
};

[[nodiscard]] Hardware survey_hardware(const std::vector<Backend>& available);

/// Whether the plan leaves the choice to the hardware.
[[nodiscard]] bool needs_survey(const Plan& plan);

/// Hardware that is present but unusable is an error, never a reason to fall back.
[[nodiscard]] Route choose_route(const Plan& plan, const Request& request, const Hardware& hardware);

/// The route through `transport` to a port on this fabric.
[[nodiscard]] Route route_for(Fabric fabric, std::string_view transport,
                              const std::function<bool(const std::string&)>& has_provider);

/// Throws if the backend is not in this build.
[[nodiscard]] const Backend& find_backend(const std::vector<Backend>& available, const std::string& name);

}  // namespace fabperf
