#include "results/gate/gate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "common/text.h"
#include "results/gate/drift.h"

namespace fabperf {
namespace {

constexpr double significance = 0.05;

/// One case on one side, over all of that side's files.
struct CaseCopies {
  std::vector<std::pair<const Result*, const Case*>> copies;

  [[nodiscard]] Sample values() const {
    Sample all;
    for (const auto& [file, entry] : copies) {
      for (const Repetition& repetition : entry->repetitions) {
        all.push_back(entry->metric(repetition));
      }
    }
    return all;
  }

  /// Why it cannot be compared, or "".
  [[nodiscard]] std::string why_not_comparable(const char* side) const {
    for (const auto& [file, entry] : copies) {
      if (!entry->ok()) {
        return fmt::format("in {}: {}", file->source, entry->failure_reason());
      }
    }
    if (copies.empty()) {
      return fmt::format("the {} side does not have it", side);
    }
    const Sample all = values();
    return all.empty() || std::ranges::min(all) <= 0 ? fmt::format("the {} side has no figures for it", side) : "";
  }
};

Sample logs_of(Sample values) {
  std::ranges::transform(values, values.begin(), [](double value) { return std::log(value); });
  return values;
}

double as_percent(double log_ratio) { return std::expm1(log_ratio) * 100; }

double drift_of(const CaseCopies& side) {
  std::vector<std::size_t> counts;
  for (const auto& [file, entry] : side.copies) {
    counts.push_back(entry->repetitions.size());
  }
  return drift_of_case(logs_of(side.values()), counts);
}

/// Logarithms of the ratios at which a change counts, signed so that worse is positive.
struct Margins {
  Margins(double percent, bool is_latency)
      : sign(is_latency ? 1 : -1),
        worse(sign * std::log1p(sign * percent / 100)),
        better(sign * std::log1p(-sign * percent / 100)) {}

  double sign;
  double worse;
  double better;
};

class Gate {
 public:
  explicit Gate(const GateRules& rules) : rules_(rules) {}

  Comparison run(const std::array<std::span<const Result>, 2>& sides, const std::array<std::string, 2>& suffixes) {
    comparison_.margin_percent = rules_.margin_percent;
    comparison_.paired = rules_.paired;
    for (std::size_t side = 0; side < sides.size(); ++side) {
      collect(side, sides.at(side), suffixes.at(side));
    }
    for (std::size_t index = 0; index < copies_.size(); ++index) {
      estimate_change(index);
    }
    const std::vector<double> adjusted = adjust_holm(p_values_);
    // A change in the machine's speed affects all cases, although one case may happen not to show it.
    Sample drifts(tested_.size());
    std::ranges::transform(tested_, drifts.begin(), &Tested::drift);
    std::ranges::sort(drifts);
    // The machine also drifts between the two runs, where it is not measured, so its drift is doubled.
    const double machine = rules_.paired ? 0 : 2 * std::max(machine_drift(0), machine_drift(1));
    for (std::size_t index = 0; index < tested_.size(); ++index) {
      comparison_.cases[tested_[index].index].p_adjusted = adjusted[index];
      decide(tested_[index], std::max({tested_[index].drift, drifts[drifts.size() * 3 / 4], machine}));
    }
    return std::move(comparison_);
  }

 private:
  struct Tested {
    std::size_t index;
    Shift shift;
    double drift;
  };

  [[nodiscard]] double machine_drift(std::size_t side) const {
    std::vector<Sample> speeds;
    for (const Tested& tested : tested_) {
      const ComparedCase& compared = comparison_.cases[tested.index];
      Sample& logs = speeds.emplace_back(logs_of(compared.values.at(side)));
      if (compared.is_latency) {
        std::ranges::transform(logs, logs.begin(), std::negate());
      }
    }
    return drift_of_machine(std::move(speeds));
  }

  void collect(std::size_t side, std::span<const Result> files, const std::string& suffix) {
    for (const Result& file : files) {
      comparison_.sources.at(side).push_back(file.source + suffix);
      for (const Case& entry : file.cases) {
        const std::string_view name = std::string_view(entry.name).substr(0, entry.name.size() - suffix.size());
        if (!entry.name.ends_with(suffix) || !rules_.filter.matches(std::string(name))) {
          continue;
        }
        const auto [index_entry, is_new] = indexes_.try_emplace(name, copies_.size());
        if (is_new) {
          copies_.emplace_back();
          comparison_.cases.push_back({std::string(name), entry.is_latency(), entry.size_bytes});
        }
        copies_[index_entry->second].at(side).copies.emplace_back(&file, &entry);
      }
    }
  }

  /// The names of the differences that were not expected. Each pair of machines or settings is compared only once.
  template <class Find>
  const std::set<std::string>& unexpected_names(const void* before, const void* after, const char* where, Find find) {
    const auto [entry, is_new] = unexpected_names_.try_emplace({before, after, where});
    for (Difference& difference : is_new ? find() : std::vector<Difference>()) {
      if (difference.blocks) {
        entry->second.insert(difference.name);
      }
      if (listed_.insert(difference).second) {
        comparison_.differences.push_back(std::move(difference));
      }
    }
    return entry->second;
  }

  /// Every copy on both sides is compared with the first old one.
  std::string unexpected_differences(const std::array<CaseCopies, 2>& sides) {
    std::set<std::string> names;
    const auto& first = sides[0].copies.front();
    for (const CaseCopies& side : sides) {
      for (const auto& copy : side.copies) {
        for (std::size_t end = 0; copy != first && end < end_names.size(); ++end) {
          const Machine& before = first.first->machine(*first.second, end);
          const Machine& after = copy.first->machine(*copy.second, end);
          const char* where = end_names.at(end);
          std::ranges::copy(
              unexpected_names(&before, &after, where,
                               [&] { return machine_differences(where, before, after, rules_.expected); }),
              std::inserter(names, names.end()));
        }
        const Settings& before = *first.second->settings;
        const Settings& after = *copy.second->settings;
        std::ranges::copy(
            unexpected_names(&before, &after, "",
                             [&] { return setting_differences(before, after, rules_.settings, rules_.expected); }),
            std::inserter(names, names.end()));
      }
    }
    return join({names.begin(), names.end()}, ",");
  }

  void estimate_change(std::size_t index) {
    ComparedCase& compared = comparison_.cases[index];
    const std::array<CaseCopies, 2>& sides = copies_[index];
    compared.values = {sides[0].values(), sides[1].values()};
    compared.reason = sides[1].why_not_comparable("new");
    compared.reason = compared.reason.empty() ? sides[0].why_not_comparable("old") : compared.reason;
    if (compared.reason.empty() && rules_.paired && compared.values[0].size() != compared.values[1].size()) {
      compared.reason = "its repetitions do not pair up";
    }
    if (!compared.reason.empty()) {
      return;
    }
    const Sample before = logs_of(compared.values[0]);
    Sample after = logs_of(compared.values[1]);
    if (rules_.paired) {
      std::ranges::transform(after, before, after.begin(), std::minus());
    }
    const Shift shift = rules_.paired ? shift_of_pairs(after) : shift_between(before, after);
    compared.change_percent = as_percent(shift.estimate);
    if (shift.interval) {
      compared.interval_percent = {as_percent(shift.interval->low), as_percent(shift.interval->high)};
    }
    compared.p_value = std::min(std::min(shift.p_above, shift.p_below) * (rules_.paired ? 1 : 2), 1.0);
    if (const std::string names = unexpected_differences(sides); !names.empty()) {
      compared.reason = fmt::format("the two sides differ; if that is the point, give --expect-change {}", names);
      return;
    }
    p_values_.push_back(*compared.p_value);
    tested_.push_back({index, shift, rules_.paired ? 0 : std::max(drift_of(sides[0]), drift_of(sides[1]))});
  }

  void decide(const Tested& tested, double drift) {
    ComparedCase& compared = comparison_.cases[tested.index];
    const Margins margins(rules_.margin_percent, compared.is_latency);
    const std::uint64_t count = std::min(compared.values[0].size(), compared.values[1].size());
    const std::uint64_t fewest = fewest_repetitions(tested_.size(), rules_.paired);
    const auto undecided = [&](const std::string& why, double needed) {
      compared.repetitions_needed = std::max({static_cast<std::uint64_t>(std::min(needed, 1e6)), count + 1, fewest});
      compared.reason = fmt::format("{}; about {} repetitions would decide", why, *compared.repetitions_needed);
    };
    compared.verdict = Verdict::inconclusive;
    if (!tested.shift.interval) {
      return undecided("there are too few repetitions for an interval", 0);
    }
    const auto [least, most] =
        std::minmax({margins.sign * tested.shift.interval->low, margins.sign * tested.shift.interval->high});
    // A small drift is only noise, which the interval already allows for.
    const double allowance = drift > margins.worse / 2 ? drift : 0;
    const bool significant = *compared.p_adjusted <= significance;
    if (significant && least - allowance > margins.worse) {
      compared.verdict = Verdict::regressed;
    } else if (significant && most + allowance < margins.better) {
      compared.verdict = Verdict::improved;
    } else if (most <= margins.worse) {
      compared.verdict = Verdict::same;
    } else if (significant && least > margins.worse) {
      compared.reason = fmt::format(
          "drift could move these runs by {:.1f}% on their own, which more repetitions will not cure; use `fabperf ab`",
          as_percent(drift));
    } else if (least > margins.worse) {
      undecided("the rank test is not significant", 0);
    } else {
      // An interval shrinks with the square root of the count. The factor 2 raises the power from 50% to 80%.
      const double distance =
          std::max(std::abs(margins.sign * tested.shift.estimate - margins.worse), margins.worse / 10);
      undecided("the interval spans the margin",
                std::ceil(2 * static_cast<double>(count) * std::pow((most - least) / 2 / distance, 2)));
    }
  }

  const GateRules& rules_;
  Comparison comparison_;
  std::unordered_map<std::string_view, std::size_t> indexes_;
  std::vector<std::array<CaseCopies, 2>> copies_;
  std::vector<Tested> tested_;
  std::vector<double> p_values_;
  std::map<std::tuple<const void*, const void*, std::string_view>, std::set<std::string>> unexpected_names_;
  std::set<Difference> listed_;
};

}  // namespace

Comparison compare(std::span<const Result> before, std::span<const Result> after, const GateRules& rules) {
  return Gate(rules).run({before, after}, {});
}

std::string variant_suffix(std::size_t variant) { return variant == 0 ? "/variant=a" : "/variant=b"; }

Comparison compare_variants(const Result& both, GateRules rules) {
  rules.paired = true;
  // The user asked for every difference between the variants.
  rules.expected.add("all", {});
  return Gate(rules).run({std::span(&both, 1), std::span(&both, 1)}, {variant_suffix(0), variant_suffix(1)});
}

std::uint64_t fewest_repetitions(std::size_t cases, bool paired, std::optional<std::size_t> old_count) {
  for (std::uint64_t count = 1; count <= 1000; ++count) {
    // The number of possible rankings. The smallest p-value is 1 divided by this.
    const auto now = static_cast<double>(count);
    const auto then = static_cast<double>(old_count.value_or(count));
    const double orders =
        paired ? std::exp2(now)
               : std::round(std::exp(std::lgamma(now + then + 1) - std::lgamma(now + 1) - std::lgamma(then + 1)));
    if (orders >= 40 && orders * significance >= static_cast<double>(cases) * (paired ? 1 : 2)) {
      return count;
    }
  }
  return 0;
}

void confirm(Comparison& comparison, const Comparison& retest) {
  std::unordered_map<std::string_view, const ComparedCase*> retested;
  for (const ComparedCase& again : retest.cases) {
    retested[again.name] = &again;
  }
  for (ComparedCase& compared : comparison.cases) {
    if (compared.verdict != Verdict::regressed) {
      continue;
    }
    const ComparedCase* again = retested[compared.name];
    if (again == nullptr || !again->change_percent) {
      compared.reason = "the retest did not finish";
    } else if (*again->change_percent * (compared.is_latency ? 1 : -1) > comparison.margin_percent) {
      compared.reason = "confirmed: a retest gave " + again->change_text();
    } else {
      compared.verdict = Verdict::inconclusive;
      compared.reason = "not confirmed: a retest gave " + again->change_text();
    }
  }
}

}  // namespace fabperf
