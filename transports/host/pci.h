#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/files.h"
#include "common/json_fwd.h"

namespace fabperf {

struct PcieLink {
  std::string address;
  double speed_gt_per_s = 0;
  std::int64_t width = 0;
  double max_speed_gt_per_s = 0;
  std::optional<std::int64_t> max_width;
};

[[nodiscard]] std::optional<PcieLink> read_pcie_link(const Path& pci_folder);
[[nodiscard]] std::optional<unsigned> numa_node_of(const Path& pci_folder);

/// For a result: PCI id, driver, NUMA node and PCIe link, each null where sysfs has none.
[[nodiscard]] Json describe_pci(const Path& pci_folder);

}  // namespace fabperf
