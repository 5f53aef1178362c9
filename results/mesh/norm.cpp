#include "results/mesh/norm.h"

#include <algorithm>
#include <cmath>

#include "results/gate/statistics.h"

namespace fabperf::mesh {
namespace {

/// The median, which of two middle values takes the higher.
double upper_median(Sample values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// Higher is better, for latency too.
double speed_of(double value, bool is_latency) { return is_latency ? 1 / value : value; }

Sample speeds_without_slowest(const std::vector<End>& ends, const std::vector<Trial>& trials, std::size_t size,
                              bool is_latency) {
  std::vector<Sample> by_end(ends.size());
  Sample all;
  for (const Trial& trial : trials) {
    if (!trial.problem) {
      all.push_back(speed_of(trial.values.at(size), is_latency));
      by_end[trial.pair.from].push_back(all.back());
      by_end[trial.pair.to].push_back(all.back());
    }
  }
  std::pair<double, std::uint32_t> slowest{HUGE_VAL, 0};
  for (std::size_t end = 0; end < ends.size(); ++end) {
    if (!by_end[end].empty()) {
      slowest = std::min(slowest, {median_of(std::move(by_end[end])), ends[end].rank});
    }
  }
  Sample others;
  for (const Trial& trial : trials) {
    if (!trial.problem && ends[trial.pair.from].rank != slowest.second && ends[trial.pair.to].rank != slowest.second) {
      others.push_back(speed_of(trial.values.at(size), is_latency));
    }
  }
  return others.empty() ? all : others;
}

}  // namespace

double Norm::share(const Trial& trial) const {
  double worst = medians.empty() || trial.problem ? 0 : HUGE_VAL;
  for (std::size_t size = 0; !trial.problem && size < medians.size(); ++size) {
    worst = std::min(worst, speed_of(trial.values.at(size) / medians[size], is_latency));
  }
  return worst;
}

bool Norm::is_below(const Trial& trial) const {
  for (std::size_t size = 0; !trial.problem && size < bounds.size(); ++size) {
    if (is_latency ? trial.values.at(size) > bounds[size] : trial.values.at(size) < bounds[size]) {
      return true;
    }
  }
  return false;
}

Norm Norm::moved_to(const std::vector<Trial>& controls) const {
  Norm moved = *this;
  for (std::size_t size = 0; size < medians.size(); ++size) {
    Sample values;
    for (const Trial& control : controls) {
      if (!control.problem) {
        values.push_back(control.values.at(size));
      }
    }
    if (!values.empty()) {
      moved.medians[size] = is_latency ? std::ranges::max(values) : std::ranges::min(values);
      moved.bounds[size] *= moved.medians[size] / medians[size];
    }
  }
  return moved;
}

Norm norm_of(const std::vector<End>& ends, const std::vector<Trial>& trials, bool is_latency, double margin_percent) {
  Norm norm{is_latency, {}, {}};
  const auto measured = std::ranges::find_if(trials, [](const Trial& trial) { return !trial.problem; });
  for (std::size_t size = 0; measured != trials.end() && size < measured->values.size(); ++size) {
    Sample speeds = speeds_without_slowest(ends, trials, size, is_latency);
    const double median = upper_median(speeds);
    // Negated, so that of two middle deviations the smaller is taken.
    std::ranges::transform(speeds, speeds.begin(), [&](double speed) { return -std::abs(speed / median - 1); });
    constexpr double deviations_in_mad = 1.4826;
    const double noise = std::min(4 * deviations_in_mad * -upper_median(std::move(speeds)), 0.5);
    const double allowed = std::min(1 - noise, is_latency ? 1 / (1 + margin_percent / 100) : 1 - margin_percent / 100);
    norm.medians.push_back(speed_of(median, is_latency));
    norm.bounds.push_back(speed_of(median * allowed, is_latency));
  }
  return norm;
}

}  // namespace fabperf::mesh
