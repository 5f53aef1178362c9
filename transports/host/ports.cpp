#include "transports/host/ports.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "common/text.h"
#include "transports/host/pci.h"

namespace fabperf {
namespace {

Fabric fabric_of(const std::string& driver, const Path& device_folder, const Path& port_folder) {
  if (const auto* const known = std::ranges::find(fabrics, driver, &FabricInfo::driver);
      !driver.empty() && known != fabrics.end()) {
    return known->fabric;
  }
  if (read_line(device_folder / "node_type").ends_with("RNIC")) {
    return Fabric::iwarp;
  }
  return read_line(port_folder / "link_layer") == "Ethernet" ? Fabric::roce : Fabric::infiniband;
}

}  // namespace

std::string Port::name() const { return fmt::format("{}:{}", device, number); }

std::string Port::summary() const {
  return fmt::format("{} ({}, {})", name(), name_of(fabric), active() ? fmt::format("{:g} Gb/s", rate_gbps) : state);
}

std::vector<Port> read_ports(const Path& device_folder) {
  const std::string driver = link_target_name(device_folder / "device/driver");
  std::vector<Port> ports;
  for (const std::string& number : list_folder(device_folder / "ports")) {
    const Path folder = device_folder / "ports" / number;
    const std::string state = read_line(folder / "state");  // "4: ACTIVE"
    ports.push_back({device_folder.filename(), static_cast<unsigned>(std::strtoul(number.c_str(), nullptr, 10)),
                     fabric_of(driver, device_folder, folder), lower(state.substr(state.find(' ') + 1)),
                     std::strtod(read_line(folder / "rate").c_str(), nullptr), device_folder, driver});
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

bool is_software(const Port& port) {
  // Such a device names its network interface as its parent, or is in sysfs with no bus driver.
  return !read_line(port.folder / "parent").empty() || (port.driver.empty() && !list_folder(port.folder).empty());
}

std::vector<Address> addresses_of(const Port& port, const std::vector<InterfaceAddress>& interfaces) {
  std::set<std::string> names;
  // InfiniBand's IPoIB interfaces belong to the same PCI function. A RoCE port's are named by its GIDs, which also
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

Location location_of(const Port& port) {
  return {port.name(), numa_node_of(port.folder / "device"), port.folder, port.number};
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
