#pragma once

#include <sched.h>

#include <exception>
#include <optional>

#include "bench/loops/loop_config.h"
#include "transports/lane.h"

namespace fabperf {

/// Ends a timed run against a stock peer, which stops answering by its own clock and does not say so.
struct PeerDeadline : std::exception {};

/// What a loop does, other than poll again, when it has to wait. In a plain run that is nothing.
class Idler {
 public:
  explicit Idler(const LoopConfig& config)
      : yields_(config.crowded), sleeps_(config.sleeps), active_(yields_ || sleeps_) {}

  void drop_curtain_at(Deadline when) {
    curtain_ = when;
    active_ = true;
  }

  [[nodiscard]] bool active() const { return active_; }

  template <Lane L>
  void idle(L& lane, bool found_nothing) {
    if (found_nothing) {
      doze(lane);
    }
    if (yields_) {
      sched_yield();
    }
    // Only now and then, so that the clock does not delay the sight of an answer.
    if (curtain_ && (sleeps_ || ++spins_ == 0) && Steady::now() > *curtain_) {
      throw PeerDeadline();
    }
  }

  template <Lane L>
  void doze(L& lane) const {
    if constexpr (WaitsForEvents<L>) {
      if (sleeps_) [[unlikely]] {
        lane.sleep();
      }
    }
  }

 private:
  bool yields_;
  bool sleeps_;
  bool active_;
  std::uint8_t spins_ = 0;
  std::optional<Deadline> curtain_;
};

}  // namespace fabperf
