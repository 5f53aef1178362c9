#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "bench/plan/plan.h"
#include "bench/worker/lane_job.h"
#include "common/json.h"

namespace fabperf::testing {

/// Splits this process into a client and a server, which then run the same tests in step, so that each loads the
/// libraries only once. Returns the server's process id, or 0 in the server.
pid_t split_into_two_ends();

/// Both ends of a repetition on a real backend. Each process runs its own end, and learns what the other saw.
struct Pair {
  Plan plan;
  /// Wraps each polling thread's work, which it must run by calling its second argument.
  std::function<void(LaneJob&, const std::function<void()>&)> around_lane = [](LaneJob& /*job*/, const auto& run) {
    run();
  };

  struct End {
    std::vector<Json> settings;
    std::vector<Measurement> measurements;
    std::vector<Problem> failures;
  };

  /// As supervisors do, it abandons both ends when one fails, and also after a minute.
  [[nodiscard]] std::array<End, 2> run() const;
};

}  // namespace fabperf::testing
