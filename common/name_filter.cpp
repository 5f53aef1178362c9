#include "common/name_filter.h"

#include <fnmatch.h>

#include <algorithm>

namespace fabperf {

void NameFilter::add(const std::string& pattern) {
  patterns_.push_back(pattern);
  auto expression = std::make_unique<regex_t>();
  // A pattern that is not a regular expression may still be a shell pattern.
  if (regcomp(expression.get(), pattern.c_str(), REG_EXTENDED | REG_NOSUB) == 0) {
    expressions_.emplace_back(expression.release(),
                              [](regex_t* compiled) { regfree(std::unique_ptr<regex_t>(compiled).get()); });
  }
}

bool NameFilter::matches(const std::string& name) const {
  return empty() ||
         std::ranges::any_of(
             patterns_, [&](const std::string& pattern) { return fnmatch(pattern.c_str(), name.c_str(), 0) == 0; }) ||
         std::ranges::any_of(expressions_, [&](const auto& expression) {
           return regexec(expression.get(), name.c_str(), 0, nullptr, 0) == 0;
         });
}

}  // namespace fabperf
