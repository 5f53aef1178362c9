#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include "common/json_fwd.h"

namespace fabperf {

/// What happened in one interval. The three times are of latency samples, where there are any.
struct Interval {
  std::uint64_t count = 0;
  std::uint64_t sum_ns = 0;
  std::uint64_t min_ns = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t max_ns = 0;

  void record(std::uint64_t sample_ns) {
    ++count;
    sum_ns += sample_ns;
    min_ns = std::min(min_ns, sample_ns);
    max_ns = std::max(max_ns, sample_ns);
  }

  void merge(const Interval& other) {
    count += other.count;
    sum_ns += other.sum_ns;
    min_ns = std::min(min_ns, other.min_ns);
    max_ns = std::max(max_ns, other.max_ns);
  }
};

/// Equal intervals from time 0, in fixed memory: when it is full, neighbours merge and the width doubles. It holds
/// no pointer, so it can live in shared memory.
class Series {
 public:
  static constexpr std::size_t capacity = 1024;

  Series() = default;
  explicit Series(std::uint64_t width_ns) : width_ns_(width_ns), end_ns_(width_ns) {}

  /// The interval that holds this time. Times must not go backwards.
  Interval& at(std::uint64_t time_ns) {
    if (time_ns > end_ns_) [[unlikely]] {
      advance_to(time_ns);
    }
    return intervals_[size_ - 1];
  }

  /// Adds a series that began at the same time with the same width.
  void merge(Series other);

  [[nodiscard]] std::uint64_t width_ns() const { return width_ns_; }
  [[nodiscard]] std::span<const Interval> intervals() const { return {intervals_.data(), size_}; }

  friend void to_json(Json& json, const Series& series);
  friend void from_json(const Json& json, Series& series);

 private:
  void advance_to(std::uint64_t time_ns);
  void coarsen();

  std::uint64_t width_ns_ = 1;
  std::uint64_t end_ns_ = 1;
  std::size_t size_ = 1;
  std::array<Interval, capacity> intervals_{};
};

}  // namespace fabperf
