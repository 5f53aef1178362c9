#pragma once

#include <array>
#include <optional>

#include "results/mesh/survey.h"

namespace fabperf::mesh {

struct Observation {
  Pair pair;
  bool poor = false;
  std::optional<std::uint32_t> culprit;  ///< Where the failure itself says whose it is.
};

/// What explains some poor observations.
struct Cause {
  enum class Scope : std::uint8_t { end, pair, rail, fleet };

  Scope scope = Scope::pair;
  std::uint32_t end = 0;                  ///< The end, or one on the rail.
  std::array<bool, 2> roles{true, true};  ///< Whether the end is at fault when it initiates, and when it is the target.
  std::vector<std::uint32_t> members;
};

/// Gives every poor observation one cause, and finds few of them. An end is a cause only if most of its pairs in one
/// role are poor, with two partners or more, after those of likelier causes have been taken away.
[[nodiscard]] std::vector<Cause> explain(const std::vector<End>& ends, const std::vector<Observation>& observations);

}  // namespace fabperf::mesh
