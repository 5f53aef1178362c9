#pragma once

#include <optional>
#include <string>

#include "common/files.h"

namespace fabperf {

struct LinkRate {
  double gbps = 0;                    ///< 0 if it is unknown. Of a bond, the sum of the members that are up.
  std::string source = "sysfs_port";  ///< Or "netdev", "bond", "ibv_query_port", "ibv_query_port_speed" or "provider".
  unsigned members = 1;               ///< Of a bond that spreads traffic over them.
  unsigned members_up = 1;

  /// How many queue pairs it takes to reach `gbps`.
  [[nodiscard]] unsigned qps_to_fill() const;
};

/// The rate that an RDMA device has through a network interface. Empty if the interface has no speed.
[[nodiscard]] std::optional<LinkRate> netdev_rate(const Path& interface_folder, const std::string& device);

}  // namespace fabperf
