#pragma once

#include <optional>

#include "bench/protocol/assignment.h"
#include "bench/protocol/report.h"
#include "bench/protocol/shared_status.h"
#include "common/channel.h"
#include "common/error.h"

namespace fabperf {

/// Hears what the two workers report. Anything that it throws fails the run.
class Listener {
 public:
  virtual ~Listener() = default;
  virtual void on_report(Side from, const Report& report) = 0;
  /// Called a few times a second.
  virtual void on_tick(const SharedStatus& /*board*/) {}
  /// Called when a case is warm. Measuring starts once the descriptor is readable, or at once if it is -1.
  [[nodiscard]] virtual int hold_start() { return -1; }
};

/// Passes this end's news on to a peer that keeps a result.
class Forwarder : public Listener {
 public:
  /// `keeper` hears everything too, if this end keeps a result of its own.
  Forwarder(Side own_side, Channel& peer, Listener* keeper = nullptr) : side_(own_side), peer_(peer), keeper_(keeper) {}
  void on_report(Side from, const Report& report) override;

 private:
  Side side_;
  Channel& peer_;
  Listener* keeper_;
};

/// Runs one end of one repetition in a fresh worker, and returns what went wrong at either end, if anything.
///
/// A provider can crash, or spin for ever inside a call, where no deadline in the loop can reach it. So this process
/// opens no device: it holds the signals and the deadlines, relays the workers' talk, and kills a worker that will not
/// leave. It returns within two seconds of a stop request or a failure. `turnstile` is for an assignment that takes
/// turns.
[[nodiscard]] std::optional<Problem> supervise(const Assignment& assignment, Channel& peer, Listener& listener,
                                               Fd turnstile = Fd());

/// The same, where the worker talks to a stock program through `socket`. That sends no heartbeat and explains nothing.
[[nodiscard]] std::optional<Problem> supervise_with_stock_peer(const Assignment& assignment, Fd socket,
                                                               Listener& listener);

/// Of two problems in one run, whether `candidate` is nearer the cause. Both ends reach the same verdict.
[[nodiscard]] bool explains_better(const Problem& candidate, const Problem& known);

}  // namespace fabperf
