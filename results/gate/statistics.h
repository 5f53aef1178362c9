#pragma once

#include <optional>
#include <vector>

#include "results/model/sample.h"

namespace fabperf {

/// How far one sample lies above another, by ranks.
struct Shift {
  double estimate = 0;  ///< The Hodges-Lehmann estimate.
  std::optional<Range>
      interval;        ///< A confidence interval of at least 95%. It needs 4 values on each side, or 6 pairs.
  double p_above = 1;  ///< One-sided: the chance of ranks this high, if there is no shift.
  double p_below = 1;
};

// The p-values are exact, ties included, for up to 40 values in all, and from the normal approximation beyond.

/// Mann and Whitney's test of `later` against `earlier`.
[[nodiscard]] Shift shift_between(const Sample& earlier, const Sample& later);
/// Wilcoxon's signed-rank test of paired differences.
[[nodiscard]] Shift shift_of_pairs(const Sample& differences);

/// Holm's step-down adjustment, in the order given.
[[nodiscard]] std::vector<double> adjust_holm(const std::vector<double>& p_values);

}  // namespace fabperf
