#pragma once

#include <set>

#include "results/gate/comparison.h"

namespace fabperf {

/// The differences that are the point of a comparison.
class Expectations {
 public:
  /// Takes names with commas between, and throws for one that means nothing.
  void add(std::string_view names);
  [[nodiscard]] bool covers(const std::string& name) const { return names_.contains(name) || names_.contains("all"); }

 private:
  std::set<std::string> names_;
};

/// `where` is the end that the two machines stood at.
[[nodiscard]] std::vector<Difference> machine_differences(const char* where, const Json& before, const Json& after,
                                                          const Expectations& expected);
/// A setting that only one side recorded is no difference.
[[nodiscard]] std::vector<Difference> setting_differences(const Json& before, const Json& after,
                                                          const Expectations& expected);

}  // namespace fabperf
