#include "bench/loops/features/pacer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fabperf {

Pacer::Pacer(const LoopConfig& config) : dice_(config.seed + 1) {
  if (config.messages_per_s == 0) {
    return;
  }
  // An exponential distribution's quantiles, so that drawing a gap takes no logarithm.
  std::vector<double> shape(config.poisson ? 4096 : 1);
  const auto count = static_cast<double>(shape.size());
  std::ranges::generate(shape, [&, rank = 0.5]() mutable { return -std::log(rank++ / count); });
  const double mean = std::accumulate(shape.begin(), shape.end(), 0.0) / count;
  const double ticks = std::min(1e9 * config.work.batch / config.messages_per_s / Clock::get().tick_ns(), 1e17);
  for (const double share : shape) {
    gaps_.push_back(static_cast<Wide>(std::ldexp(ticks * share / mean, fraction_bits)));
  }
}

}  // namespace fabperf
