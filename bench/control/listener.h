#pragma once

#include "bench/protocol/native/messages.h"
#include "bench/protocol/shared_status.h"

namespace fabperf {

/// Receives the two workers' reports from a supervisor. Anything that it throws fails the run.
class Listener {
 public:
  virtual ~Listener() = default;
  virtual void on_report(Side from, const Report& report) = 0;
  /// Called a few times a second.
  virtual void on_tick(const SharedStatus& /*status*/) {}
  /// Called after a case's warm-up. Measuring starts once the descriptor is readable, or at once if it is -1.
  [[nodiscard]] virtual int hold_start() { return -1; }
};

/// Sends this end's reports to a peer that writes a result.
class Forwarder : public Listener {
 public:
  /// `next` gets both ends' reports, if this end writes a result too.
  Forwarder(Side own_side, Channel& peer, Listener* next = nullptr) : side_(own_side), peer_(peer), next_(next) {}

  void on_report(Side from, const Report& report) override {
    if (from == side_) {
      native::send(peer_, report);
    }
    if (next_ != nullptr) {
      next_->on_report(from, report);
    }
  }

 private:
  Side side_;
  Channel& peer_;
  Listener* next_;
};

}  // namespace fabperf
