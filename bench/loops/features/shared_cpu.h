#pragma once

#include <sched.h>

#include "bench/loops/features/feature.h"

namespace fabperf {

/// When polling threads share a CPU, one that is waiting yields it.
class SharedCpu : public NoFeatures {
 public:
  explicit SharedCpu(const auto& context)
      : shares_cpu_(context.config.shares_cpu),
        // Completions of probes, or of a ping-pong's own requests, do not end the wait for the peer.
        always_waits_(!context.config.streams || context.config.needs_per_request_features()) {}

  void after_poll(bool found) const {
    if (shares_cpu_ && (always_waits_ || !found)) [[unlikely]] {
      sched_yield();
    }
  }

 private:
  bool shares_cpu_;
  bool always_waits_;
};

}  // namespace fabperf
