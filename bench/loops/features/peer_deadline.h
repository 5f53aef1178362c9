#pragma once

#include <exception>

#include "bench/loops/features/feature.h"

namespace fabperf {

struct PeerHasStopped : std::exception {};

/// Some peers end a timed run by their own clock, and then stop answering without a word. This throws PeerHasStopped
/// at a loop that is still waiting after LaneState::peer_deadline.
class PeerDeadline : public NoFeatures {
 public:
  explicit PeerDeadline(const auto& context)
      : deadline_(context.state.peer_deadline), use_events_(context.config.use_events) {}

  /// Only one poll in 256 reads the clock, which would otherwise add to the latency.
  void after_poll(bool /*found*/) {
    if (deadline_ && (use_events_ || ++polls_ == 0) && Steady::now() > *deadline_) [[unlikely]] {
      throw PeerHasStopped();
    }
  }

 private:
  const std::optional<Deadline>& deadline_;
  bool use_events_;
  std::uint8_t polls_ = 0;
};

}  // namespace fabperf
