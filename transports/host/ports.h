#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "transports/endpoint.h"
#include "transports/quirks.h"

// What sysfs says about RDMA ports. Reading it opens no device, so a run opens only the one that it uses.

namespace fabperf {

struct Port {
  std::string device;
  unsigned number = 1;
  Fabric fabric = Fabric::infiniband;
  std::string state;  ///< "active", "down", "init", ...
  double rate_gbps = 0;
  Path folder;  ///< The device's.

  [[nodiscard]] bool active() const { return state == "active"; }
  [[nodiscard]] std::string name() const;
  /// "mlx5_0:1 (InfiniBand, 400 Gb/s)"
  [[nodiscard]] std::string summary() const;
};

/// The ports of the device whose sysfs folder this is; none if it cannot be read.
[[nodiscard]] std::vector<Port> read_ports(const Path& device_folder);

/// Every RDMA port that the kernel has, whether or not this user can use it.
[[nodiscard]] std::vector<Port> kernel_ports();

/// The IP addresses that reach a port: those of its RoCE GIDs and of its network interfaces.
[[nodiscard]] std::vector<Address> addresses_of(const Port& port, const std::vector<InterfaceAddress>& interfaces);

struct PortChoice {
  Port port;
  std::string reason;
  std::vector<std::string> alternatives;
  std::vector<Port> all;
};

/// The port that was asked for, else the one that owns the control connection's address, else the fastest active one.
[[nodiscard]] PortChoice choose_port(const std::vector<Port>& ports, const Request& request);

/// The error for a machine where the verbs library finds nothing, which tells absent hardware from unusable.
[[noreturn]] void fail_without_device(const std::vector<Port>& present);

[[nodiscard]] Location location_of(const Port& port);
[[nodiscard]] Json describe(const Port& port);
[[nodiscard]] Json describe(const PortChoice& choice);
/// What pass marks ask of every port of a machine.
[[nodiscard]] Json describe_nics(const std::vector<Port>& ports);

[[nodiscard]] std::optional<unsigned> numa_node_of(const Path& pci_folder);
/// PCI id, driver, NUMA node and PCIe link, each null where sysfs has none.
[[nodiscard]] Json describe_pci(const Path& pci_folder);

/// The sysfs folder through which programs reach this device; empty if there is none. It is the first thing to go when
/// the device is removed, and with a driver that then waits for its users, such as Soft-RoCE, the only sign.
[[nodiscard]] Path verbs_folder_of(const Location& location);

/// A counter of what a port has received.
struct RxCounter {
  Path file;
  unsigned unit_bytes = 1;  ///< At least.
};
[[nodiscard]] std::optional<RxCounter> find_rx_counter(const Location& location);

using PortCounters = std::map<std::string, std::int64_t>;

[[nodiscard]] PortCounters read_counters(const Location& location);
/// Those that changed, by how much.
[[nodiscard]] PortCounters changes(const PortCounters& before, const PortCounters& after);

}  // namespace fabperf
