#pragma once

#include "bench/loops/features/feature.h"

namespace fabperf {

/// In libfabric's shm provider the target's poll takes a lock that the initiator needs in order to post. So after a
/// poll with under 32 completions the target waits 4 us, which is time for a few dozen small posts.
class PollBackoff : public NoFeatures {
 public:
  explicit PollBackoff(const auto& context) : backs_off_(context.config.backs_off) {}

  void after_serve(std::uint32_t completions) const {
    if (backs_off_ && completions < 32) {
      const Deadline until = Steady::now() + std::chrono::microseconds(4);
      while (Steady::now() < until) {
      }
    }
  }

 private:
  bool backs_off_;
};

}  // namespace fabperf
