#include "common/series.h"

#include "common/json.h"

namespace fabperf {

void Series::advance_to(std::uint64_t time_ns) {
  while (time_ns > end_ns_) {
    if (size_ == capacity) {
      coarsen();
    }
    ++size_;
    end_ns_ += width_ns_;
  }
}

void Series::coarsen() {
  for (std::size_t index = 0; index < capacity / 2; ++index) {
    Interval pair = intervals_[2 * index];
    pair.merge(intervals_[2 * index + 1]);
    intervals_[index] = pair;
  }
  std::fill(intervals_.begin() + capacity / 2, intervals_.end(), Interval{});
  size_ = (size_ + 1) / 2;
  width_ns_ *= 2;
  end_ns_ = size_ * width_ns_;
}

void Series::merge(Series other) {
  while (width_ns_ < other.width_ns_) {
    coarsen();
  }
  while (other.width_ns_ < width_ns_) {
    other.coarsen();
  }
  for (std::size_t index = 0; index < other.size_; ++index) {
    intervals_[index].merge(other.intervals_[index]);
  }
  size_ = std::max(size_, other.size_);
  end_ns_ = size_ * width_ns_;
}

void to_json(Json& json, const Series& series) {
  Json rows = Json::array();
  for (const Interval& interval : series.intervals()) {
    rows.push_back({interval.count, interval.sum_ns, interval.min_ns, interval.max_ns});
  }
  json = {{"width_ns", series.width_ns_}, {"intervals", std::move(rows)}};
}

void from_json(const Json& json, Series& series) {
  const Json& rows = json.at("intervals");
  const auto width_ns = json.at("width_ns").get<std::uint64_t>();
  if (rows.empty() || rows.size() > Series::capacity || width_ns == 0 || width_ns > 1ULL << 56U) {
    throw protocol_error("an interval series has an impossible shape");
  }
  series = Series(width_ns);
  series.size_ = rows.size();
  series.end_ns_ = series.size_ * width_ns;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    const auto row = rows.at(index).get<std::array<std::uint64_t, 4>>();
    series.intervals_[index] = {row[0], row[1], row[2], row[3]};
  }
}

}  // namespace fabperf
