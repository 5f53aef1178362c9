#include "bench/worker/route.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"
#include "transports/host/diagnosis.h"

namespace fabperf {
namespace {

Route route_for(Fabric fabric, bool through_libfabric) {
  if (fabric == Fabric::efa) {
    return {"libfabric", "efa"};
  }
  if (fabric == Fabric::omnipath) {
    return {"libfabric", "psm2"};
  }
  if (through_libfabric) {
    return {"libfabric", "verbs"};
  }
  return {fabric == Fabric::iwarp ? "rdmacm" : "verbs", ""};
}

}  // namespace

Hardware survey_hardware(const std::vector<Backend>& available) {
  Hardware hardware{{}, kernel_ports(), !list_folder("/sys/class/cxi").empty()};
  hardware.has_driverless_card = hardware.present.empty() && !Diagnosis().cards().empty();
  const auto driver = std::ranges::find_if(available, [](const Backend& backend) { return backend.ports != nullptr; });
  // Without that backend, trust the kernel: the error will then be about the backend, which is the cause.
  hardware.usable = driver == available.end() ? hardware.present : driver->ports();
  return hardware;
}

bool needs_survey(const Plan& plan) {
  return plan.provider.empty() && (plan.transport == "auto" || plan.transport == "libfabric");
}

Route choose_route(const Plan& plan, const Request& request, const Hardware& hardware) {
  if (!needs_survey(plan)) {
    return {plan.provider.empty() ? plan.transport : "libfabric", plan.provider};
  }
  const bool through_libfabric = plan.transport == "libfabric" || !plan.endpoint_type.empty();
  // A Slingshot host's verbs devices, if it has any, are its management network.
  if (hardware.slingshot && std::ranges::count(hardware.usable, request.device, &Port::device) == 0) {
    return {"libfabric", "cxi"};
  }
  if (!hardware.usable.empty()) {
    return route_for(choose_port(hardware.usable, request).port.fabric, through_libfabric);
  }
  const bool names_hardware = !request.device.empty() || !plan.server.device.empty() || !verbs_only_flag(plan).empty();
  if (!hardware.present.empty() || hardware.has_driverless_card || names_hardware) {
    fail_without_device(hardware.present);
  }
  const bool shares_memory = !request.control_address && plan.endpoint_type != "msg";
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
