#pragma once

#include <string>

namespace fabperf {

/// One key of a case's `settings`, as a comparison needs to know it. The rows come from the option table. A key with no
/// row, such as a new backend's, counts as one that changes the figures.
struct Setting {
  std::string key;              ///< "inline_bytes".
  std::string name;             ///< In --expect and in a list of differences: "inline".
  bool changes_figures = true;  ///< Two runs that differ in it are not comparable.
};

}  // namespace fabperf
