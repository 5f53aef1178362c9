#include "transports/host/ports.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "common/json.h"
#include "common/text.h"
#include "transports/host/diagnosis.h"

namespace fabperf {
namespace {

Fabric fabric_of(const Path& device_folder, const Path& port_folder) {
  const std::string driver = link_target_name(device_folder / "device/driver");
  if (driver == "efa") {
    return Fabric::efa;
  }
  if (driver == "hfi1") {
    return Fabric::omnipath;
  }
  if (read_line(device_folder / "node_type").ends_with("RNIC")) {
    return Fabric::iwarp;
  }
  return read_line(port_folder / "link_layer") == "Ethernet" ? Fabric::roce : Fabric::infiniband;
}

Path port_folder_of(const Path& device_folder, unsigned port) { return device_folder / "ports" / std::to_string(port); }

/// Soft-RoCE and soft-iWARP name the interface that they sit on, and have no driver of a bus device under them.
bool is_software(const Port& port) {
  const bool in_sysfs = !list_folder(port.folder).empty();
  return !read_line(port.folder / "parent").empty() ||
         (in_sysfs && link_target_name(port.folder / "device/driver").empty());
}

std::string summaries(const std::vector<Port>& ports) {
  std::vector<std::string> parts;
  parts.reserve(ports.size());
  for (const Port& port : ports) {
    parts.push_back(port.summary());
  }
  return join(parts);
}

/// The active ports among those that the request allows.
std::vector<Port> eligible_ports(const std::vector<Port>& ports, const Request& request) {
  std::vector<Port> named = ports;
  std::erase_if(named, [&](const Port& port) {
    return (!request.device.empty() && port.device != request.device) ||
           (request.port != 0 && port.number != request.port);
  });
  if (named.empty()) {
    throw machine_error("no_device",
                        fmt::format("there is no RDMA device '{}{}'", request.device,
                                    request.port == 0 ? "" : fmt::format(":{}", request.port)),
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

void add_counters(PortCounters& counters, const Path& folder) {
  for (const std::string& name : list_folder(folder)) {
    // `lifespan` is the driver's cache time, not a counter.
    if (const auto value = name == "lifespan" ? std::nullopt : read_number(folder / name)) {
      counters[name] = *value;
    }
  }
}

}  // namespace

std::string Port::name() const { return fmt::format("{}:{}", device, number); }

std::string Port::summary() const {
  return fmt::format("{} ({}, {})", name(), name_of(fabric), active() ? fmt::format("{:g} Gb/s", rate_gbps) : state);
}

std::vector<Port> read_ports(const Path& device_folder) {
  std::vector<Port> ports;
  for (const std::string& number : list_folder(device_folder / "ports")) {
    const Path folder = device_folder / "ports" / number;
    const std::string state = read_line(folder / "state");  // "4: ACTIVE"
    ports.push_back({device_folder.filename(), static_cast<unsigned>(std::strtoul(number.c_str(), nullptr, 10)),
                     fabric_of(device_folder, folder), lower(state.substr(state.find(' ') + 1)),
                     std::strtod(read_line(folder / "rate").c_str(), nullptr), device_folder});
  }
  return ports;
}

std::vector<Port> kernel_ports() {
  const Path root = "/sys/class/infiniband";
  std::vector<Port> ports;
  for (const std::string& device : list_folder(root)) {
    std::ranges::move(read_ports(root / device), std::back_inserter(ports));
  }
  return ports;
}

std::vector<Address> addresses_of(const Port& port, const std::vector<InterfaceAddress>& interfaces) {
  std::set<std::string> names;
  // InfiniBand's IPoIB interfaces hang off the same PCI function. A RoCE port's are named by its GIDs, which also
  // covers VLANs and bonds.
  for (const std::string& name : list_folder(port.folder / "device/net")) {
    if (read_number(port.folder / "device/net" / name / "dev_port").value_or(0) + 1 == port.number) {
      names.insert(name);
    }
  }
  if (port.fabric != Fabric::infiniband) {
    const Path table = port_folder_of(port.folder, port.number) / "gid_attrs/ndevs";
    for (const std::string& index : list_folder(table)) {
      names.insert(read_line(table / index));
    }
    names.insert(read_line(port.folder / "parent"));
  }
  std::vector<Address> addresses;
  for (const InterfaceAddress& entry : interfaces) {
    if (names.contains(entry.interface)) {
      addresses.push_back(entry.address);
    }
  }
  return addresses;
}

PortChoice choose_port(const std::vector<Port>& ports, const Request& request) {
  const std::vector<Port> eligible = eligible_ports(ports, request);
  PortChoice choice{*std::ranges::max_element(eligible, {}, &Port::rate_gbps), "the fastest active port", {}};
  if (eligible.size() > 1 && request.control_address) {
    const auto interfaces = interface_addresses();
    const auto owner = std::ranges::find_if(eligible, [&](const Port& port) {
      return std::ranges::count(addresses_of(port, interfaces), *request.control_address) != 0;
    });
    if (owner != eligible.end()) {
      choice = {*owner, "it has the control connection's address", {}};
    }
  }
  if (!request.device.empty()) {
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
  if (const Findings cards = Diagnosis().cards(); present.empty() && !cards.empty()) {
    throw machine_error("device_unusable", cards.front().message, cards.front().fix);
  }
  if (present.empty()) {
    throw machine_error("no_device", "this machine has no RDMA device",
                        "load the NIC's driver; to measure without RDMA, ask for --provider shm or --provider tcp");
  }
  const Finding cause = Diagnosis().verbs_access(present.front().device, false);
  throw machine_error(
      "device_unusable",
      fmt::format("the kernel has {}, but libibverbs cannot use it: {}", summaries(present), cause.message), cause.fix);
}

Location location_of(const Port& port) {
  return {port.name(), numa_node_of(port.folder / "device"), port.folder, port.number};
}

Json describe(const Port& port) {
  Json description = {{"device", port.device},
                      {"port", port.number},
                      {"state", port.state},
                      {"software", is_software(port)},
                      {"fabric", name_of(port.fabric)},
                      {"link_rate_gbps", port.rate_gbps > 0 ? Json(port.rate_gbps) : Json(nullptr)},
                      {"firmware", or_null(read_line(port.folder / "fw_ver"))}};
  description.update(describe_pci(port.folder / "device"));
  return description;
}

Json describe(const PortChoice& choice) {
  Json description = describe(choice.port);
  description["device_choice"] = choice.reason;
  description["other_devices"] = choice.alternatives;
  description["nics"] = describe_nics(choice.all);
  return description;
}

Json describe_nics(const std::vector<Port>& ports) {
  Json nics = Json::array();
  for (const Port& port : ports) {
    nics.push_back({{"device", port.device},
                    {"port", port.number},
                    {"state", port.state},
                    {"link_rate_gbps", port.rate_gbps},
                    {"pcie_width", or_null(read_number(port.folder / "device/current_link_width"))}});
  }
  return nics;
}

std::optional<unsigned> numa_node_of(const Path& pci_folder) {
  const std::int64_t node = read_number(pci_folder / "numa_node").value_or(-1);
  return node < 0 ? std::nullopt : std::optional(static_cast<unsigned>(node));
}

Json describe_pci(const Path& pci_folder) {
  Json pcie = nullptr;
  if (const auto width = read_number(pci_folder / "current_link_width")) {
    const auto speed = [&](const char* file) { return std::strtod(read_line(pci_folder / file).c_str(), nullptr); };
    pcie = {{"address", link_target_name(pci_folder)},
            {"speed_gt_per_s", speed("current_link_speed")},
            {"width", *width},
            {"max_speed_gt_per_s", speed("max_link_speed")},
            {"max_width", or_null(read_number(pci_folder / "max_link_width"))}};
  }
  const std::string vendor = read_line(pci_folder / "vendor");
  return {{"pci_id", or_null(vendor.empty() ? "" : vendor + ":" + read_line(pci_folder / "device"))},
          {"driver", or_null(link_target_name(pci_folder / "driver"))},
          {"driver_version", or_null(read_line(pci_folder / "driver/module/version"))},
          {"numa_node", or_null(numa_node_of(pci_folder))},
          {"pcie", pcie}};
}

PortCounters read_counters(const Location& location) {
  PortCounters counters;
  if (!location.device_folder.empty()) {
    const Path port = port_folder_of(location.device_folder, location.port);
    add_counters(counters, location.device_folder / "hw_counters");
    add_counters(counters, port / "hw_counters");
    add_counters(counters, port / "counters");
  }
  return counters;
}

std::optional<RxCounter> find_rx_counter(const Location& location) {
  const Path port = port_folder_of(location.device_folder, location.port);
  // Soft-RoCE counts only packets.
  for (const RxCounter& candidate :
       {RxCounter{port / "counters/port_rcv_data", 4}, RxCounter{port / "hw_counters/rcvd_pkts", 256},
        RxCounter{Path("/sys/class/net") / location.name / "statistics/rx_bytes", 1}}) {
    if (candidate.file.is_absolute() && access(candidate.file.c_str(), R_OK) == 0) {
      return candidate;
    }
  }
  return std::nullopt;
}

PortCounters changes(const PortCounters& before, const PortCounters& after) {
  PortCounters changed;
  for (const auto& [name, value] : after) {
    if (const auto earlier = before.find(name); earlier != before.end() && earlier->second != value) {
      changed[name] = value - earlier->second;
    }
  }
  return changed;
}

Path verbs_folder_of(const Location& location) {
  const Path root = "/sys/class/infiniband_verbs";
  for (const std::string& name : list_folder(root)) {
    if (!location.device_folder.empty() && read_line(root / name / "ibdev") == location.device_folder.filename()) {
      return root / name;
    }
  }
  return {};
}

}  // namespace fabperf
