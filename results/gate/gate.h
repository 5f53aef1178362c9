#pragma once

#include <span>

#include "common/name_filter.h"
#include "results/gate/fingerprint.h"
#include "results/model/stored.h"

namespace fabperf {

// The rules that turn two sides' repetitions into verdicts. docs/regression.md gives them and their error rates.

struct GateRules {
  double margin_percent = 5;
  bool paired = false;  ///< Each old repetition was measured back to back with the new one of the same number.
  Expectations expected;
  NameFilter filter;
};

[[nodiscard]] Comparison compare(std::span<const Stored> before, std::span<const Stored> after, const GateRules& rules);

/// What the names of an `ab` run's cases end in.
[[nodiscard]] std::string variant_suffix(std::size_t variant);
/// Compares the two variants within the result of an `ab` run.
[[nodiscard]] Comparison compare_variants(const Stored& both, GateRules rules);

/// The fewest new repetitions with which the rank test can fire at all among this many cases. `old_count` is what the
/// old side has, if that is fixed; 0 is returned if no count would then do.
[[nodiscard]] std::uint64_t fewest_repetitions(std::size_t cases, bool paired,
                                               std::optional<std::size_t> old_count = std::nullopt);

/// A regression stands only if `retest`, from fresh repetitions, is again worse by more than the margin.
void confirm(Comparison& comparison, const Comparison& retest);

}  // namespace fabperf
