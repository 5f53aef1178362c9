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
};

}  // namespace fabperf
