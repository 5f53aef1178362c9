#pragma once

#include "bench/loops/features/prng.h"
#include "bench/loops/loop_config.h"

namespace fabperf {

/// Gives unverified messages their places in a lane's buffer.
class Walker {
 public:
  explicit Walker(const LoopConfig& config) : walk_(config.walk), dice_(config.seed) {}

  std::uint64_t next() {
    const std::uint64_t place = walk_.at_random ? dice_.roll(walk_.places) : position_;
    position_ = position_ + 1 == walk_.places ? 0 : position_ + 1;
    return place * walk_.stride;
  }

 private:
  Walk walk_;
  Prng dice_;
  std::uint64_t position_ = 0;
};

}  // namespace fabperf
