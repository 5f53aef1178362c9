#pragma once

#include "bench/control/slow_link.h"
#include "bench/protocol/native/messages.h"

namespace fabperf {

/// Applies --timeout: decides when a run has made no progress, or its peer has been silent, for too long.
class Watchdog {
 public:
  explicit Watchdog(Duration timeout) : timeout_(timeout) {}

  void watch(const RxCounterReport& counter) { slow_link_.watch(counter); }
  void on_peer_message() { peer_message_at_ = Steady::now(); }
  void on_heartbeat(const native::Heartbeat& heartbeat) {
    peer_progress_ = heartbeat.progress;
    progress_at_ = heartbeat.slow ? Steady::now() : progress_at_;
  }

  [[nodiscard]] Deadline next_tick() const { return next_tick_; }
  void tick_soon() { next_tick_ = Steady::now(); }
  /// Call it at `next_tick`. Returns the heartbeat to send. With `extend`, the time so far counts as progress.
  [[nodiscard]] native::Heartbeat tick(std::uint64_t progress, bool worker_runs, bool extend);

  // As of the last tick.
  [[nodiscard]] bool is_stalled() const { return now_ - progress_at_ > timeout_; }
  /// A peer that has been silent for half the timeout is the likely cause of a stall.
  [[nodiscard]] bool is_peer_silent() const { return now_ - peer_message_at_ > timeout_ / (is_stalled() ? 2 : 1); }

 private:
  Duration timeout_;
  SlowLink slow_link_;
  std::uint64_t peer_progress_ = 0;
  std::uint64_t total_progress_ = 0;
  Deadline now_ = Steady::now();
  Deadline next_tick_ = now_;
  Deadline peer_message_at_ = now_;
  Deadline progress_at_ = now_;
  Deadline completion_at_ = now_;
};

}  // namespace fabperf
