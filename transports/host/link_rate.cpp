#include "transports/host/link_rate.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace fabperf {
namespace {

double speed_gbps(const Path& interface) {
  // In Mb/s. It is -1, or cannot be read, while there is no link.
  return static_cast<double>(std::max<std::int64_t>(read_number(interface / "speed").value_or(0), 0)) / 1e3;
}

std::vector<Path> lower_interfaces(const Path& interface) {
  std::vector<Path> lower;
  for (const std::string& name : list_folder(interface)) {
    if (name.starts_with("lower_")) {
      lower.push_back(interface / name);
    }
  }
  return lower;
}

}  // namespace

unsigned LinkRate::qps_to_fill() const {
  // One queue pair uses one member of a bond. The switch picks it by a hash, so each member needs several.
  constexpr unsigned qps_per_member = 8;
  // One queue pair does not fill NDR. This gives 2 there and 4 on XDR, as UCX uses.
  constexpr double gbps_per_qp = 200;
  return members_up > 1 ? members_up * qps_per_member
                        : std::max(static_cast<unsigned>(std::ceil(gbps / gbps_per_qp)), 1U);
}

std::optional<LinkRate> netdev_rate(const Path& interface_folder, const std::string& device) {
  const std::string mode = read_line(interface_folder / "bonding/mode");
  if (mode.empty() || mode.starts_with("active-backup") || mode.starts_with("broadcast")) {
    const double gbps = speed_gbps(interface_folder);
    return gbps > 0 ? std::optional(LinkRate{gbps, "netdev"}) : std::nullopt;
  }
  LinkRate rate{0, "bond", 0, 0};
  for (const Path& member : lower_interfaces(interface_folder)) {
    // Unless the NIC does the bonding, each member has an RDMA device of its own.
    if (const auto owners = list_folder(member / "device/infiniband");
        owners.empty() || std::ranges::count(owners, device) != 0) {
      const double gbps = read_line(member / "bonding_slave/mii_status") == "up" ? speed_gbps(member) : 0;
      rate.gbps += gbps;
      rate.members += 1;
      rate.members_up += gbps > 0 ? 1 : 0;
    }
  }
  return rate.gbps > 0 ? std::optional(rate) : std::nullopt;
}

}  // namespace fabperf
