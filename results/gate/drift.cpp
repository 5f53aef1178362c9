#include "results/gate/drift.h"

#include <algorithm>
#include <cmath>

namespace fabperf {
namespace {

constexpr std::size_t fewest_cases = 10;

}  // namespace

double drift_of_case(const Sample& logs, const std::vector<std::size_t>& counts) {
  const auto between = [&](std::size_t first, std::size_t last) {
    return median_of(
        {logs.begin() + static_cast<std::ptrdiff_t>(first), logs.begin() + static_cast<std::ptrdiff_t>(last)});
  };
  const double halves =
      logs.size() < 4 ? 0 : std::abs(between(0, logs.size() / 2) - between(logs.size() / 2, logs.size()));
  Sample files;
  std::size_t first = 0;
  for (const std::size_t count : counts) {
    if (count >= 4) {
      files.push_back(between(first, first + count));
    }
    first += count;
  }
  return files.empty() ? halves : std::max(halves, std::ranges::max(files) - std::ranges::min(files));
}

double drift_of_machine(std::vector<Sample> cases) {
  if (cases.size() < fewest_cases) {
    return 0;
  }
  // Only cases with the same number of repetitions went through the same rounds.
  std::ranges::sort(cases, {}, &Sample::size);
  const std::size_t rounds = cases[cases.size() / 2].size();
  std::erase_if(cases, [&](const Sample& logs) { return logs.size() != rounds; });
  if (cases.size() < fewest_cases || rounds < 4) {
    return 0;
  }
  std::vector<Sample> deviations(rounds);
  for (const Sample& logs : cases) {
    const double usual = median_of(logs);
    for (std::size_t round = 0; round < rounds; ++round) {
      deviations[round].push_back(logs[round] - usual);
    }
  }
  Sample levels(rounds);
  std::ranges::transform(deviations, levels.begin(), median_of);
  std::ranges::sort(levels);
  // One odd round is an outlier, not a drift, and the full range would grow with the number of rounds.
  const std::size_t ignored = std::max<std::size_t>(rounds / 10, 1);
  return levels[rounds - 1 - ignored] - levels[ignored];
}

}  // namespace fabperf
