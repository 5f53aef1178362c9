#include "results/gate/statistics.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace fabperf {
namespace {

constexpr std::size_t most_exact = 40;
constexpr double tail_of_interval = 0.025;
constexpr double z_of_interval = 1.959964;

using Scores = std::vector<std::size_t>;

/// Twice each value's rank, which is whole even where ties share the mean of theirs.
Scores doubled_ranks(const Sample& values) {
  Sample sorted = values;
  std::ranges::sort(sorted);
  Scores ranks;
  for (const double value : values) {
    const auto [first, last] = std::equal_range(sorted.begin(), sorted.end(), value);
    ranks.push_back(static_cast<std::size_t>((first - sorted.begin()) + (last - sorted.begin()) + 1));
  }
  return ranks;
}

Scores untied_ranks(std::size_t count) {
  Scores ranks(count);
  std::iota(ranks.begin(), ranks.end(), 1);
  return ranks;
}

/// The sum of scores that are picked by chance: exactly `picks` of them, or else each by the toss of a coin.
class ChanceSum {
 public:
  ChanceSum(Scores scores, std::optional<std::size_t> picks) {
    const auto count = static_cast<double>(scores.size());
    double sum = 0;
    double squares = 0;
    for (const std::size_t score : scores) {
      sum += static_cast<double>(score);
      squares += static_cast<double>(score) * static_cast<double>(score);
    }
    const double share = picks ? static_cast<double>(*picks) / count : 0.5;
    mean_ = share * sum;
    deviation_ = std::sqrt(share * (1 - share) *
                           (picks ? std::max(squares - sum * sum / count, 0.0) * count / (count - 1) : squares));
    if (scores.size() <= most_exact) {
      std::ranges::sort(scores);
      // Most cases of a comparison have the same ranks.
      static thread_local std::map<std::pair<Scores, std::optional<std::size_t>>, std::vector<double>> known;
      if (known.size() > 256) {
        known.clear();
      }
      const auto [entry, is_new] = known.try_emplace({scores, picks});
      chances_ = is_new ? entry->second = enumerate(scores, picks) : entry->second;
    }
  }

  [[nodiscard]] double at_most(std::size_t sum) const {
    return chances_.empty() ? normal_tail(mean_ - static_cast<double>(sum))
                            : std::accumulate(chances_.begin(), at(sum + 1), 0.0);
  }

  [[nodiscard]] double at_least(std::size_t sum) const {
    return chances_.empty() ? normal_tail(static_cast<double>(sum) - mean_)
                            : std::accumulate(at(sum), chances_.end(), 0.0);
  }

  /// How many sums, from `lowest` up, are together too unlikely for the interval.
  [[nodiscard]] std::size_t unlikely_from(std::size_t lowest) const {
    if (chances_.empty()) {
      return static_cast<std::size_t>(
          std::max(mean_ - z_of_interval * deviation_ + 0.5 - static_cast<double>(lowest), 0.0));
    }
    std::size_t count = 0;
    double tail = chances_[lowest];
    while (tail <= tail_of_interval + 1e-12) {
      tail += chances_[lowest + ++count];
    }
    return count;
  }

 private:
  [[nodiscard]] std::vector<double>::const_iterator at(std::size_t sum) const {
    return chances_.begin() + static_cast<std::ptrdiff_t>(std::min(sum, chances_.size()));
  }

  /// Half a rank, which is 1 here, corrects for continuity.
  [[nodiscard]] double normal_tail(double distance) const {
    return deviation_ == 0 ? 1 : std::erfc((distance - 1) / deviation_ / std::sqrt(2.0)) / 2;
  }

  static std::vector<double> enumerate(const Scores& scores, std::optional<std::size_t> picks) {
    const std::size_t width = std::accumulate(scores.begin(), scores.end(), std::size_t{1});
    // ways[k][s]: how many choices of k scores add up to s. With coins, k does not matter and stays 0.
    std::vector<std::vector<double>> ways(picks.value_or(0) + 1, std::vector<double>(width));
    const std::size_t step = picks ? 1 : 0;
    ways[0][0] = 1;
    std::size_t reach = 0;
    for (const std::size_t score : scores) {
      for (std::size_t from = ways.size() - step; from-- != 0;) {
        for (std::size_t sum = reach + 1; sum-- != 0;) {
          ways[from + step][sum + score] += ways[from][sum];
        }
      }
      reach += score;
    }
    std::vector<double> chances = std::move(ways.back());
    const double all = std::accumulate(chances.begin(), chances.end(), 0.0);
    std::ranges::transform(chances, chances.begin(), [&](double count) { return count / all; });
    return chances;
  }

  double mean_ = 0;
  double deviation_ = 0;
  std::vector<double> chances_;
};

/// The `rank`th smallest, from 0, of rows[i] + columns[j], where j starts at i if `triangular`. Both are sorted. It
/// searches by value, so that the sums are never all in memory.
double ranked_sum(const Sample& rows, const Sample& columns, bool triangular, std::size_t rank) {
  double low = rows.front() + columns.front();
  double high = rows.back() + columns.back();
  while (low < high) {
    const double middle = std::min(std::midpoint(low, high), std::nextafter(high, low));
    std::size_t count = 0;
    double below = low;
    double above = high;
    std::size_t end = columns.size();
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const std::size_t first = triangular ? row : 0;
      while (end != 0 && rows[row] + columns[end - 1] > middle) {
        --end;
      }
      if (end > first) {
        count += end - first;
        below = std::max(below, rows[row] + columns[end - 1]);
      }
      if (std::max(end, first) < columns.size()) {
        above = std::min(above, rows[row] + columns[std::max(end, first)]);
      }
    }
    (count > rank ? high : low) = count > rank ? below : above;
  }
  return low;
}

void locate(Shift& shift, Sample rows, Sample columns, bool triangular, std::size_t left_out) {
  std::ranges::sort(rows);
  std::ranges::sort(columns);
  const std::size_t count = triangular ? rows.size() * (rows.size() + 1) / 2 : rows.size() * columns.size();
  const auto ranked = [&](std::size_t rank) { return ranked_sum(rows, columns, triangular, rank); };
  shift.estimate = std::midpoint(ranked((count - 1) / 2), ranked(count / 2));
  if (left_out != 0) {
    shift.interval = {ranked(left_out - 1), ranked(count - left_out)};
  }
}

Sample scaled_by(Sample values, double factor) {
  std::ranges::transform(values, values.begin(), [&](double value) { return value * factor; });
  return values;
}

}  // namespace

double median_of(Sample values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Shift shift_between(const Sample& earlier, const Sample& later) {
  Sample all = later;
  all.insert(all.end(), earlier.begin(), earlier.end());
  const Scores ranks = doubled_ranks(all);
  const std::size_t picks = later.size();
  const std::size_t sum =
      std::accumulate(ranks.begin(), ranks.begin() + static_cast<std::ptrdiff_t>(picks), std::size_t{0});
  const ChanceSum chance(ranks, picks);
  Shift shift{0, std::nullopt, chance.at_least(sum), chance.at_most(sum)};
  locate(shift, scaled_by(earlier, -1), later, false,
         ChanceSum(untied_ranks(all.size()), picks).unlikely_from(picks * (picks + 1) / 2));
  return shift;
}

Shift shift_of_pairs(const Sample& differences) {
  // A pair that does not differ says nothing of the direction.
  Sample signed_sizes = differences;
  std::erase(signed_sizes, 0.0);
  Sample sizes = signed_sizes;
  std::ranges::transform(sizes, sizes.begin(), [](double value) { return std::abs(value); });
  const Scores ranks = doubled_ranks(sizes);
  std::size_t sum = 0;
  for (std::size_t index = 0; index < ranks.size(); ++index) {
    sum += signed_sizes[index] > 0 ? ranks[index] : 0;
  }
  const ChanceSum chance(ranks, std::nullopt);
  Shift shift{0, std::nullopt, chance.at_least(sum), chance.at_most(sum)};
  const Sample halves = scaled_by(differences, 0.5);
  locate(shift, halves, halves, true, ChanceSum(untied_ranks(differences.size()), std::nullopt).unlikely_from(0));
  return shift;
}

std::vector<double> adjust_holm(const std::vector<double>& p_values) {
  std::vector<std::size_t> order(p_values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t index) { return p_values[index]; });
  std::vector<double> adjusted(p_values.size());
  double highest = 0;
  for (std::size_t rank = 0; rank < order.size(); ++rank) {
    highest = std::max(highest, p_values[order[rank]] * static_cast<double>(order.size() - rank));
    adjusted[order[rank]] = std::min(highest, 1.0);
  }
  return adjusted;
}

}  // namespace fabperf
