#pragma once

#include <cstdint>

#include "common/units.h"

namespace fabperf {

/// Random enough to defeat a cache, and cheap enough for the timed part.
class Prng {
 public:
  explicit Prng(std::uint64_t seed) : state_(seed) {}

  std::uint64_t below(std::uint64_t bound) {
    state_ += 0x9e3779b97f4a7c15;
    const Wide mixed = Wide{state_} * (state_ ^ 0xd6e8feb86659fd93);
    return static_cast<std::uint64_t>(
        Wide{static_cast<std::uint64_t>(mixed >> 64U) ^ static_cast<std::uint64_t>(mixed)} * bound >> 64U);
  }

 private:
  std::uint64_t state_;
};

}  // namespace fabperf
