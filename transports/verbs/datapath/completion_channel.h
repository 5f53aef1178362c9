#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace fabperf::verbs {

/// --events: waits on a completion queue's channel.
class CompletionChannel {
 public:
  /// Sleeps until an event comes or 10 ms pass. If it returns false it has not slept: the caller must arm the queue,
  /// and then poll once more, because a completion that came before the arming may raise no event.
  [[nodiscard]] bool wait_if_armed(ibv_cq* queue);

  [[nodiscard]] std::uint32_t events() const { return events_; }

 private:
  bool armed_ = false;
  std::uint32_t events_ = 0;
};

}  // namespace fabperf::verbs
