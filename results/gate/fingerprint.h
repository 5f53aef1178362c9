#pragma once

#include <set>
#include <span>

#include "results/model/comparison.h"
#include "results/model/machine.h"
#include "results/model/setting.h"
#include "results/model/settings.h"

namespace fabperf {

/// The differences that --expect-change allows.
class Expectations {
 public:
  /// Takes names with commas between. Throws for one that is neither a machine property nor in `settings`.
  void add(std::string_view names, std::span<const Setting> settings);
  [[nodiscard]] bool covers(const std::string& name) const { return names_.contains(name) || names_.contains("all"); }

 private:
  std::set<std::string> names_;
};

/// `where` is "client" or "server".
[[nodiscard]] std::vector<Difference> machine_differences(const char* where, const Machine& before,
                                                          const Machine& after, const Expectations& expected);
/// A setting that only one side recorded is no difference.
[[nodiscard]] std::vector<Difference> setting_differences(const Settings& before, const Settings& after,
                                                          std::span<const Setting> table, const Expectations& expected);

}  // namespace fabperf
