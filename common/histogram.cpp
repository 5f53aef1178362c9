#include "common/histogram.h"

#include <cmath>

#include "common/json.h"

namespace fabperf {

std::uint64_t Histogram::lowest_in(std::size_t bucket) {
  const std::size_t shift = std::max<std::size_t>(bucket >> precision_bits, 1) - 1;
  return (bucket - (shift << precision_bits)) << shift;
}

void Histogram::merge(const Histogram& other) {
  for (std::size_t bucket = 0; bucket < bucket_count; ++bucket) {
    counts_[bucket] += other.counts_[bucket];
  }
  count_ += other.count_;
  sum_ += other.sum_;
  sum_of_squares_ += other.sum_of_squares_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
}

double Histogram::mean() const { return count_ == 0 ? 0 : static_cast<double>(sum_) / static_cast<double>(count_); }

double Histogram::stddev() const {
  if (count_ == 0) {
    return 0;
  }
  // Centre on the mean's whole part in integers first; in doubles the two large terms would cancel to noise.
  const std::uint64_t centre = sum_ / count_;
  const Wide squares = sum_of_squares_ + Wide{centre} * centre * count_ - Wide{centre} * sum_ * 2;
  const double fraction = static_cast<double>(sum_ % count_) / static_cast<double>(count_);
  return std::sqrt(std::max(0.0, static_cast<double>(squares) / static_cast<double>(count_) - fraction * fraction));
}

std::optional<double> Histogram::percentile(std::uint32_t parts_per_million) const {
  constexpr std::uint64_t fewest_beyond = 10;
  const auto rank = static_cast<std::uint64_t>((Wide{count_} * parts_per_million + 999'999) / 1'000'000);
  if (count_ < rank + fewest_beyond) {
    return std::nullopt;
  }
  std::size_t bucket = 0;
  for (std::uint64_t seen = counts_[0]; seen < rank && bucket + 1 < bucket_count;) {
    seen += counts_[++bucket];
  }
  const double middle = static_cast<double>(lowest_in(bucket) + lowest_in(bucket + 1) - 1) / 2;
  return std::min(std::max(middle, static_cast<double>(min_)), static_cast<double>(max_));
}

std::vector<std::tuple<double, double, std::uint64_t>> Histogram::buckets(double scale) const {
  std::vector<std::tuple<double, double, std::uint64_t>> result;
  for (std::size_t bucket = 0; bucket < bucket_count; ++bucket) {
    if (counts_[bucket] != 0) {
      result.emplace_back(static_cast<double>(lowest_in(bucket)) * scale,
                          static_cast<double>(lowest_in(bucket + 1) - 1) * scale, counts_[bucket]);
    }
  }
  return result;
}

void to_json(Json& json, const Histogram& histogram) {
  const Wide squares = histogram.sum_of_squares_;
  json = {{"min", histogram.min_},
          {"max", histogram.max_},
          {"sum", histogram.sum_},
          {"squares", {static_cast<std::uint64_t>(squares >> 64U), static_cast<std::uint64_t>(squares)}},
          {"buckets", histogram.buckets(1)}};
}

void from_json(const Json& json, Histogram& histogram) {
  histogram = {};
  json.at("min").get_to(histogram.min_);
  json.at("max").get_to(histogram.max_);
  json.at("sum").get_to(histogram.sum_);
  const Json& squares = json.at("squares");
  histogram.sum_of_squares_ = Wide{squares.at(0).get<std::uint64_t>()} << 64U | squares.at(1).get<std::uint64_t>();
  for (const Json& bucket : json.at("buckets")) {
    const auto lowest = static_cast<std::uint64_t>(std::clamp(bucket.at(0).get<double>(), 0.0, 0x1p63));
    const auto count = bucket.at(2).get<std::uint64_t>();
    histogram.counts_[Histogram::bucket_of(lowest)] += count;
    histogram.count_ += count;
  }
}

}  // namespace fabperf
