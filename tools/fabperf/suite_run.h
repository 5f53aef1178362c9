#pragma once

#include "bench/suite/campaign.h"
#include "tools/fabperf/shared_flags.h"

namespace fabperf {

/// The flags that `run` and `ab` share.
struct SuiteFlags {
  std::string plan_word;
  HostFlags host;
  PlanFlags plan;
  OutputFlags output;
  GateRules rules;
  std::optional<std::uint64_t> seed;
  bool dry_run = false;

  void declare(CLI::App& command);
  /// The plan, under the flags and the filter.
  [[nodiscard]] Suite read() const;
};

struct SuiteRun {
  Suite suite;
  std::vector<Variant> variants;
  /// Gives a result its verdicts. With it, regressions are retested once.
  std::function<Comparison(const Stored&, const GateRules&)> judge;
  Json attachments = Json::object();
  std::vector<std::string> preamble;
};

[[nodiscard]] Exit run_suite(const SuiteRun& run, const SuiteFlags& flags, const std::vector<std::string>& command);

/// Throws for a case with fewer repetitions than `fewest`, since its verdict could never be "regressed".
void require_repetitions(const SuiteCase& entry, std::uint64_t fewest, std::size_t cases);

}  // namespace fabperf
