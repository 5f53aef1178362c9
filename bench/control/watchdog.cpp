#include "bench/control/watchdog.h"

namespace fabperf {

native::Heartbeat Watchdog::tick(std::uint64_t progress, bool worker_runs, bool extend) {
  now_ = Steady::now();
  // A late tick means that this process was suspended, and that time does not count against the worker or the peer.
  if (now_ - next_tick_ > timeout_ / 2) {
    peer_message_at_ = progress_at_ = now_;
  }
  next_tick_ = now_ + std::min<Duration>(std::chrono::milliseconds(200), timeout_ / 8);
  // The target of one-sided operations sees no completions, so progress at either end counts.
  if (progress + peer_progress_ != total_progress_) {
    total_progress_ = progress + peer_progress_;
    progress_at_ = completion_at_ = now_;
    slow_link_.on_completion();
  }
  const bool is_slow = worker_runs && (extend || (now_ - completion_at_ >= timeout_ / 4 && slow_link_.is_moving()));
  progress_at_ = is_slow ? now_ : progress_at_;
  return {progress, is_slow};
}

}  // namespace fabperf
