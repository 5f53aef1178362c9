#include "transports/host/port_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "transports/host/checks.h"

namespace fabperf {
namespace {

std::string summaries(const std::vector<Port>& ports) {
  std::vector<std::string> parts;
  parts.reserve(ports.size());
  for (const Port& port : ports) {
    parts.push_back(port.summary());
  }
  return join(parts);
}

/// The active ports among those that the filter allows.
std::vector<Port> eligible_ports(const std::vector<Port>& ports, const PortFilter& filter) {
  std::vector<Port> named = ports;
  std::erase_if(named, [&](const Port& port) {
    return (!filter.device.empty() && port.device != filter.device) || (filter.port != 0 && port.number != filter.port);
  });
  if (named.empty()) {
    throw machine_error("no_device",
                        fmt::format("there is no RDMA device '{}{}'", filter.device,
                                    filter.port == 0 ? "" : fmt::format(":{}", filter.port)),
                        "this machine has " + summaries(ports));
  }
  std::vector<Port> active = named;
  std::erase_if(active, [](const Port& port) { return !port.active(); });
  if (active.empty()) {
    const auto nearest = std::ranges::find(named, "init", &Port::state);
    const Finding cause = check_port(nearest == named.end() ? named.front() : *nearest);
    throw machine_error("port_down",
                        fmt::format("no usable RDMA port is active among {}: {}", summaries(named), cause.message),
                        cause.fix + ". To measure without RDMA, ask for --provider shm or --provider tcp");
  }
  return active;
}

}  // namespace

PortChoice choose_port(const std::vector<Port>& ports, const PortFilter& filter) {
  const std::vector<Port> eligible = eligible_ports(ports, filter);
  const Port& fastest = *std::ranges::max_element(eligible, {}, [](const Port& port) { return port.rate.gbps; });
  PortChoice choice{fastest, "the fastest active port", {}};
  if (eligible.size() > 1 && filter.control_address) {
    const auto interfaces = interface_addresses();
    const auto owner = std::ranges::find_if(eligible, [&](const Port& port) {
      return std::ranges::count(addresses_of(port, interfaces), *filter.control_address) != 0;
    });
    if (owner != eligible.end()) {
      choice = {*owner, "it has the control connection's address", {}};
      choice.faster = fastest.rate.gbps > owner->rate.gbps ? fastest.summary() : "";
    }
  }
  if (!filter.device.empty()) {
    choice.reason = "as asked";
  } else if (eligible.size() == 1) {
    choice.reason = "the only active port";
  }
  for (const Port& port : ports) {
    if (port.name() != choice.port.name()) {
      choice.alternatives.push_back(port.summary());
    }
  }
  choice.all = ports;
  return choice;
}

void fail_without_device(const std::vector<Port>& present) {
  if (const Findings cards = HostChecks().cards(); present.empty() && !cards.empty()) {
    throw machine_error("device_unusable", cards.front().message, cards.front().fix);
  }
  if (present.empty()) {
    throw machine_error("no_device", "this machine has no RDMA device",
                        "load the NIC's driver; to measure without RDMA, ask for --provider shm or --provider tcp");
  }
  const Finding cause = HostChecks().verbs_access(present.front().device, false);
  throw machine_error(
      "device_unusable",
      fmt::format("the kernel has {}, but libibverbs cannot use it: {}", summaries(present), cause.message), cause.fix);
}

}  // namespace fabperf
