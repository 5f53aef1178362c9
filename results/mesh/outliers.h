#pragma once

#include "results/mesh/survey.h"

namespace fabperf::mesh {

/// A way in which one end is not like most on its rail.
struct Oddity {
  std::uint32_t end = 0;
  std::string fact;  ///< "firmware"
  std::string text;  ///< "firmware 28.39, where 63 others have 28.40"
};

[[nodiscard]] std::vector<Oddity> oddities_of(const std::vector<End>& ends);

/// An end's link rate, PCIe link and risen error counters, and each of its oddities.
[[nodiscard]] std::vector<std::string> evidence_on(const std::vector<End>& ends, std::uint32_t end,
                                                   const std::vector<Oddity>& oddities);

}  // namespace fabperf::mesh
