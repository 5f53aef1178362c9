#pragma once

#include <vector>

#include "bench/loops/features/prng.h"
#include "bench/loops/loop_config.h"

namespace fabperf {

/// With --rate: when each of a lane's bursts is due. The times are fixed at the start, so a late burst delays no other.
class Schedule {
 public:
  explicit Schedule(const LoopConfig& config);

  [[nodiscard]] bool active() const { return !gaps_.empty(); }
  void start(std::uint64_t now) { due_ = Wide{now} << fraction_bits; }
  /// In clock ticks.
  [[nodiscard]] std::uint64_t due() const { return static_cast<std::uint64_t>(due_ >> fraction_bits); }
  void advance() { due_ += gaps_[random_.below(gaps_.size())]; }

 private:
  static constexpr unsigned fraction_bits = 32;

  Wide due_ = 0;
  std::vector<Wide> gaps_;
  Prng random_;
};

}  // namespace fabperf
