#pragma once

#include <sched.h>

#include <exception>
#include <limits>

#include "bench/loops/loop_config.h"
#include "bench/loops/stop.h"
#include "bench/protocol/shared_status.h"

namespace fabperf {

/// A lane's line to its supervisor.
class StopToken {
 public:
  StopToken(const std::atomic<Stop>& stop, std::atomic<std::uint64_t>& progress) : stop_(&stop), progress_(&progress) {}

  /// Reports progress, and returns whether to stop posting. Throws if the run has been abandoned.
  [[nodiscard]] bool check_in(std::uint64_t progress) const {
    progress_->store(progress, std::memory_order_relaxed);
    const Stop stop = stop_->load(std::memory_order_relaxed);
    if (stop == Stop::abandon) [[unlikely]] {
      throw Abandoned();
    }
    return stop != Stop::no;
  }

 private:
  const std::atomic<Stop>* stop_;
  std::atomic<std::uint64_t>* progress_;
};

/// Turns a loop's counts and timestamps into a Flow, as it runs.
class Meter {
 public:
  /// `flow` must be fresh. `start` is in ticks, and is the same moment for every thread.
  Meter(Flow& flow, const Clock& clock, std::uint64_t start, const RunLength& extent)
      : flow_(&flow),
        clock_(clock),
        start_(start),
        end_(extent.messages ? std::numeric_limits<std::uint64_t>::max() : start + clock.to_ticks(extent.duration)) {}

  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;

  /// Also writes each sample to `log`, which must have room for them all.
  void keep_samples_in(std::uint64_t* log) {
    log_ = log;
    log_step_ = 1;
  }

  [[nodiscard]] std::uint64_t now() const { return clock_.ticks(); }
  [[nodiscard]] std::uint64_t start() const { return start_; }
  [[nodiscard]] bool time_is_up(std::uint64_t now) const { return now >= end_; }

  /// `messages` is the total so far.
  void count(std::uint64_t now, std::uint64_t messages) {
    flow_->elapsed_ns = clock_.to_ns(now - start_);
    flow_->series.at(flow_->elapsed_ns).count += messages - flow_->messages;
    flow_->messages = messages;
  }

  void sample(std::uint64_t sent, std::uint64_t answered) {
    const std::uint64_t round_trip_ns = clock_.to_ns(answered - sent);
    flow_->round_trips.record(round_trip_ns);
    *log_ = round_trip_ns;
    log_ += log_step_;
    flow_->elapsed_ns = clock_.to_ns(answered - start_);
    flow_->series.at(flow_->elapsed_ns).record(round_trip_ns);
    ++flow_->messages;
  }

  [[nodiscard]] Flow& flow() const { return *flow_; }
  [[nodiscard]] const Clock& clock() const { return clock_; }

 private:
  Flow* flow_;
  Clock clock_;
  std::uint64_t start_;
  std::uint64_t end_;
  // Without a log, samples overwrite one word, which spares the loop a branch.
  std::uint64_t unlogged_ = 0;
  std::uint64_t* log_ = &unlogged_;
  std::size_t log_step_ = 0;
};

}  // namespace fabperf
