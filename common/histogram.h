#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <optional>
#include <tuple>
#include <vector>

#include "common/json_fwd.h"
#include "common/range.h"
#include "common/units.h"

namespace fabperf {

/// A fixed-size, log-linear histogram that also keeps exact extremes and moments. It holds no pointer, so it can
/// live in shared memory.
class Histogram {
 public:
  void record(std::uint64_t value) {
    ++counts_[bucket_of(value)];
    ++count_;
    sum_ += value;
    sum_of_squares_ += Wide{value} * value;
    widen_range(min_, max_, value);
  }

  void merge(const Histogram& other);

  [[nodiscard]] std::uint64_t count() const { return count_; }
  [[nodiscard]] std::uint64_t min() const { return min_; }
  [[nodiscard]] std::uint64_t max() const { return max_; }
  [[nodiscard]] double mean() const;
  /// The population form.
  [[nodiscard]] double stddev() const;

  /// The nearest-rank percentile, within 0.4%. Empty when fewer than 10 samples lie beyond it.
  [[nodiscard]] std::optional<double> percentile(std::uint32_t parts_per_million) const;

  /// The buckets in use, as [lowest value, highest value, count], with values multiplied by `scale`.
  [[nodiscard]] std::vector<std::tuple<double, double, std::uint64_t>> buckets(double scale) const;

  friend void to_json(Json& json, const Histogram& histogram);
  friend void from_json(const Json& json, Histogram& histogram);

 private:
  /// 128 buckets for each doubling: a bucket's middle is within 1/256 of any value in it.
  static constexpr unsigned precision_bits = 7;
  /// In nanoseconds this is 4.9 hours. Larger values share the last bucket; the exact figures still hold.
  static constexpr unsigned range_bits = 44;
  static constexpr std::size_t bucket_count = std::size_t{range_bits - precision_bits + 1} << precision_bits;

  static std::size_t bucket_of(std::uint64_t value) {
    value = std::min(value, (std::uint64_t{1} << range_bits) - 1);
    const auto shift = static_cast<unsigned>(std::bit_width(value | 1U << precision_bits)) - precision_bits - 1;
    return (std::size_t{shift} << precision_bits) + (value >> shift);
  }
  static std::uint64_t lowest_in(std::size_t bucket);

  Wide sum_of_squares_ = 0;
  std::uint64_t count_ = 0;
  std::uint64_t sum_ = 0;
  std::uint64_t min_ = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t max_ = 0;
  std::array<std::uint64_t, bucket_count> counts_{};
};

}  // namespace fabperf
