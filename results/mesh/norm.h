#pragma once

#include "results/mesh/survey.h"

namespace fabperf::mesh {

/// What the fleet achieves at each size, and how far from that a pair may be.
struct Norm {
  bool is_latency = false;
  std::vector<double> medians;  ///< Empty if nothing was measured.
  std::vector<double> bounds;

  /// Its worst size's share of the median, where under 1 is slower.
  [[nodiscard]] double share(const Trial& trial) const;
  [[nodiscard]] bool is_below(const Trial& trial) const;
  [[nodiscard]] bool is_poor(const Trial& trial) const { return trial.problem || trial.miss || is_below(trial); }
  /// For pairs that run alone: moved to what the slowest of these healthy ones achieved so.
  [[nodiscard]] Norm moved_to(const std::vector<Trial>& controls) const;
};

/// The bound is `margin_percent` from the median, or four robust deviations if the fleet is noisier than that. The
/// slowest rank's pairs are left out, or one bad host among three would be the norm.
[[nodiscard]] Norm norm_of(const std::vector<End>& ends, const std::vector<Trial>& trials, bool is_latency,
                           double margin_percent);

}  // namespace fabperf::mesh
