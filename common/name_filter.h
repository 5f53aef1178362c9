#pragma once

#include <regex.h>

#include <memory>
#include <string>
#include <vector>

namespace fabperf {

/// Selects names by patterns. A pattern is a regular expression found anywhere in the name, or a shell pattern for the
/// whole of it. With no pattern, every name matches.
class NameFilter {
 public:
  void add(const std::string& pattern);
  [[nodiscard]] bool empty() const { return patterns_.empty(); }
  [[nodiscard]] bool matches(const std::string& name) const;

 private:
  std::vector<std::string> patterns_;
  std::vector<std::shared_ptr<regex_t>> expressions_;
};

}  // namespace fabperf
