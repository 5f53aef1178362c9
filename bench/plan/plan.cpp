#include "bench/plan/plan.h"

#include <algorithm>

namespace fabperf {

std::uint64_t Plan::largest_size() const { return std::ranges::max(sizes); }

std::vector<Plan> connections_of(const Plan& plan) {
  std::vector<Plan> parts(plan.load.rates.empty() ? 1 : 0, plan);
  for (const std::uint64_t size : plan.sizes) {
    for (const std::optional<Rate>& rate : plan.load.rates) {
      parts.push_back(plan);
      parts.back().sizes = {size};
      parts.back().load.rates = {rate};
    }
  }
  return parts;
}

}  // namespace fabperf
