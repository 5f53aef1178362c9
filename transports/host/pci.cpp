#include "transports/host/pci.h"

#include <cstdlib>

#include "common/json.h"

namespace fabperf {

std::optional<unsigned> numa_node_of(const Path& pci_folder) {
  const std::int64_t node = read_number(pci_folder / "numa_node").value_or(-1);
  return node < 0 ? std::nullopt : std::optional(static_cast<unsigned>(node));
}

std::optional<PcieLink> read_pcie_link(const Path& pci_folder) {
  const auto width = read_number(pci_folder / "current_link_width");
  if (!width) {
    return std::nullopt;
  }
  const auto speed = [&](const char* file) { return std::strtod(read_line(pci_folder / file).c_str(), nullptr); };
  return PcieLink{link_target_name(pci_folder), speed("current_link_speed"), *width, speed("max_link_speed"),
                  read_number(pci_folder / "max_link_width")};
}

Json describe_pci(const Path& pci_folder) {
  Json pcie = nullptr;
  if (const auto link = read_pcie_link(pci_folder)) {
    pcie = {{"address", link->address},
            {"speed_gt_per_s", link->speed_gt_per_s},
            {"width", link->width},
            {"max_speed_gt_per_s", link->max_speed_gt_per_s},
            {"max_width", or_null(link->max_width)}};
  }
  const std::string vendor = read_line(pci_folder / "vendor");
  return {{"pci_id", or_null(vendor.empty() ? "" : vendor + ":" + read_line(pci_folder / "device"))},
          {"driver", or_null(link_target_name(pci_folder / "driver"))},
          {"driver_version", or_null(read_line(pci_folder / "driver/module/version"))},
          {"numa_node", or_null(numa_node_of(pci_folder))},
          {"pcie", pcie}};
}

}  // namespace fabperf
