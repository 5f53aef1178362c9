#pragma once

#include <array>
#include <optional>
#include <vector>

#include "common/error.h"
#include "tests/loops/fake_fabric.h"

namespace fabperf::testing {

/// Every case of a one-thread plan, run by both ends' loops on the fake fabric.
struct Trial {
  Plan plan;
  Traits traits;
  Misbehaviour misbehaviour;
  std::uint64_t seed = 0;
  std::uint64_t stop_at = 0;  ///< The delivery at which a stop is requested.

  struct Outcome {
    std::uint64_t messages = 0;
    std::uint64_t samples = 0;
    std::uint64_t lost = 0;
    std::uint64_t elapsed_ns = 0;
    std::uint64_t in_series = 0;
    bool complete = false;
    /// For each link that the end leads, taken at the moment that its loop returned.
    std::vector<std::uint64_t> posted;
    std::vector<std::uint64_t> delivered;
  };

  struct End {
    std::vector<Outcome> cases;
    std::optional<Problem> problem;
    std::uint64_t allocations = 0;  ///< While running or serving.
    std::uint64_t controls = 0;
    std::uint64_t bursts = 0;
    std::uint64_t places = 0;
    std::uint64_t arrived = 0;
  };

  [[nodiscard]] std::array<End, 2> run() const;
};

}  // namespace fabperf::testing
