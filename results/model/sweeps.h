#pragma once

#include <string>
#include <vector>

#include "results/model/stored.h"

namespace fabperf {

/// Measured cases that differ only in their size.
struct Sweep {
  std::string name;  ///< Theirs, without the size.
  std::vector<const StoredCase*> cases;
};

[[nodiscard]] std::vector<Sweep> sweeps_of(const Stored& result, bool latencies);

}  // namespace fabperf
