#pragma once

#include <cstdint>

namespace fabperf {

/// Makes the range hold `value`. A new extreme is rare, so two branches cost less than std::min and std::max.
inline void widen_range(std::uint64_t& min, std::uint64_t& max, std::uint64_t value) {
  if (value < min) [[unlikely]] {
    min = value;
  }
  if (value > max) [[unlikely]] {
    max = value;
  }
}

}  // namespace fabperf
