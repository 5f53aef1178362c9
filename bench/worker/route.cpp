#include "bench/worker/route.h"

#include <fmt/format.h>

#include <algorithm>

#include "bench/plan/rules.h"
#include "common/error.h"
#include "transports/capabilities.h"
#include "transports/host/checks.h"

namespace fabperf {

Route route_for(Fabric fabric, std::string_view transport) {
  return {std::string(transport),
          std::string(capabilities_of(transport).has_providers ? info_of(fabric).provider : "")};
}

Hardware survey_hardware(const std::vector<Backend>& available) {
  Hardware hardware{{}, kernel_ports(), !list_folder("/sys/class/cxi").empty()};
  hardware.has_driverless_card = hardware.present.empty() && !HostChecks().cards().empty();
  const auto lister = std::ranges::find_if(available, [](const Backend& backend) { return backend.ports != nullptr; });
  // If no backend can list ports, use the kernel's list. The error will then name the missing backend.
  hardware.usable = lister == available.end() ? hardware.present : lister->ports();
  return hardware;
}

bool needs_survey(const Plan& plan) {
  return plan.request.provider.empty() && (plan.transport == "auto" || capabilities_of(plan.transport).has_providers);
}

Route choose_route(const Plan& plan, const Request& request, const Hardware& hardware) {
  if (!needs_survey(plan)) {
    return {plan.request.provider.empty() ? plan.transport : "libfabric", plan.request.provider};
  }
  // A Slingshot host's verbs devices, if it has any, are its management network.
  if (hardware.slingshot && std::ranges::count(hardware.usable, request.device, &Port::device) == 0) {
    return {"libfabric", "cxi"};
  }
  if (!hardware.usable.empty()) {
    const Fabric fabric =
        choose_port(hardware.usable, {request.device, request.port, request.control_address}).port.fabric;
    const bool wants_libfabric = plan.transport != "auto" || !plan.request.endpoint_type.empty();
    return route_for(fabric, wants_libfabric ? "libfabric" : info_of(fabric).default_transport);
  }
  const bool names_hardware = !request.device.empty() || !plan.server.device.empty() || !verbs_only_flag(plan).empty();
  if (!hardware.present.empty() || hardware.has_driverless_card || names_hardware) {
    fail_without_device(hardware.present);
  }
  const bool shares_memory = !request.control_address && plan.request.endpoint_type != "msg";
  return {"libfabric", shares_memory ? "shm" : "tcp", true};
}

const Backend& find_backend(const std::vector<Backend>& available, const std::string& name) {
  const auto backend = std::ranges::find(available, name, &Backend::name);
  if (backend == available.end()) {
    throw usage_error(fmt::format("this version of fabperf has no transport '{}'", name), "upgrade it");
  }
  if (!backend->built()) {
    throw machine_error("backend_missing", fmt::format("this fabperf was built without its {} backend", name),
                        fmt::format("install {} and build it again", backend->needs));
  }
  return *backend;
}

}  // namespace fabperf
