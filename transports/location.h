#pragma once

#include <optional>
#include <string>

#include "common/files.h"

namespace fabperf {

/// The device that carries the data, for CPU placement and port counters.
struct Location {
  std::string name;  ///< "mlx5_0:1", "eth0", "shm".
  std::optional<unsigned> numa_node;
  Path device_folder;  ///< In sysfs, for an RDMA device.
  unsigned port = 0;
  Path pci_folder;             ///< Of the PCI function that moves the data, if that is not the device's own.
  double rate_gbps = 0;        ///< 0 if it is unknown.
  unsigned links_to_fill = 1;  ///< The queue pairs that it takes to reach that rate.
};

}  // namespace fabperf
