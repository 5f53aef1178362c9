#pragma once

#include <algorithm>
#include <vector>

namespace fabperf {

using Sample = std::vector<double>;

struct Range {
  double low = 0;
  double high = 0;
};

[[nodiscard]] inline double median_of(Sample values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace fabperf
