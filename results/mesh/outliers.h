#pragma once

#include "results/mesh/pair_result.h"

namespace fabperf::mesh {

/// A property in which one NIC differs from most NICs on its rail.
struct Outlier {
  std::uint32_t nic = 0;
  std::string_view property;  ///< "firmware"
  std::string text;           ///< "firmware 28.39, where 63 others have 28.40"
};

[[nodiscard]] std::vector<Outlier> find_outliers(const std::vector<Nic>& nics);

/// A NIC's link rate, PCIe link, error counters that rose, and outliers.
[[nodiscard]] std::vector<std::string> evidence_on(const std::vector<Nic>& nics, std::uint32_t nic,
                                                   const std::vector<Outlier>& outliers);

}  // namespace fabperf::mesh
