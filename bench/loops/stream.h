#pragma once

#include "bench/loops/loop_base.h"
#include "bench/loops/meter.h"
#include "bench/loops/send_window.h"

namespace fabperf {

/// The bandwidth loop: a sliding window on each link, filled again as completions come. In a plain run `Features` is
/// NoFeatures, and every `features_` call compiles to nothing.
template <class Lane, class Features>
class Stream : public LoopBase<Lane, Features> {
  using Base = LoopBase<Lane, Features>;
  using Base::lane_, Base::params_, Base::counts_, Base::features_;

 public:
  using Base::Base;

  /// Posts for the meter's length, and returns once every message is known to have arrived.
  void run(Meter& meter) {
    const std::uint64_t completed_before = counts_.completed;
    start(meter);
    // Reading the clock costs as much as several posts, so up to 16 short iterations share one reading.
    const std::uint64_t short_ticks = meter.clock.to_ticks(std::chrono::microseconds(4));
    std::uint64_t last_reading = 0;
    bool posting = true;
    bool interrupted = false;
    for (std::uint32_t iterations = 1; !post_and_poll(iterations);) {
      const std::uint64_t now = meter.clock.ticks();
      iterations = now - last_reading < short_ticks ? std::min(2 * iterations, 16U) : std::max(iterations / 4, 1U);
      last_reading = now;
      if (counts_.completed - completed_before != meter.flow.messages) {
        meter.count(now, counts_.completed - completed_before);
      }
      if ((this->report_and_check_stop() || now >= meter.end) && std::exchange(posting, false)) {
        interrupted = now < meter.end;
        stop_posting();
      }
      features_.on_clock(now, meter);
    }
    while (!interrupted && features_.has_time_left(meter) && !this->report_and_check_stop()) {
      poll();
    }
    meter.count(meter.clock.ticks(), counts_.completed - completed_before);
    meter.flow.complete = !interrupted;
    meter.flow.polls = polls_;
    meter.flow.empty_polls = empty_polls_;
  }

  /// One iteration at an end that is only the target.
  void serve() {
    features_.after_serve(poll());
    static_cast<void>(this->report_and_check_stop());
  }

  /// The lane calls this from `poll`: the oldest `count` requests of the link are complete.
  void on_retired(std::uint32_t link, std::uint32_t count) {
    features_.on_completed(link, count);
    counts_.sends[link].completed += count;
    counts_.completed += count;
    counts_.to_post.add(link);
  }

 private:
  /// The hot loop. Returns true once every link has finished.
  bool post_and_poll(std::uint32_t iterations) {
    for (; iterations != 0; --iterations) {
      counts_.to_post.remove_if([this](std::uint32_t link) { return post(link); });
      if (unfinished_ == 0) {
        return true;
      }
      const bool found = poll() != 0;
      ++polls_;
      empty_polls_ += found ? 0 : 1;
      features_.after_poll(found);
    }
    return false;
  }

  /// Does all that a link can do until its next completion. Returns false if the lane was busy.
  bool post(std::uint32_t link) {
    SendCounts& sends = counts_.sends[link];
    if (sends.completed != sends.limit) [[likely]] {
      const bool posted = fill_window(lane_, features_, params_, link, sends);
      return features_.post_control(link, false) && posted;
    }
    if (!features_.is_confirmed(link)) {
      return features_.post_control(link, true);
    }
    finish(link);
    return true;
  }

  std::uint32_t poll() {
    const std::uint32_t completions = lane_.poll(*this);
    this->refill();
    return completions;
  }

  void start(const Meter& meter) {
    for (std::uint32_t link = 0; link < params_.links; ++link) {
      SendCounts& sends = counts_.sends[link];
      sends.limit = meter.length.messages ? sends.posted + *meter.length.messages : unlimited;
      sends.finished = false;
      counts_.to_post.add(link);
    }
    unfinished_ = params_.links;
    polls_ = empty_polls_ = 0;
    features_.on_start(meter);
  }

  void stop_posting() {
    for (std::uint32_t link = 0; link < params_.links; ++link) {
      // Unsignalled requests need one signalled request behind them, or they never complete.
      counts_.sends[link].limit = counts_.sends[link].posted + (counts_.sends[link].unsignalled != 0 ? 1 : 0);
      counts_.to_post.add(link);
    }
    features_.on_stop_posting();
  }

  [[gnu::noinline]] void finish(std::uint32_t link) {
    if (!std::exchange(counts_.sends[link].finished, true)) {
      --unfinished_;
      counts_.finished_at[link] = Clock::get().ticks();
    }
  }

  std::uint32_t unfinished_ = 0;
  std::uint64_t polls_ = 0;
  std::uint64_t empty_polls_ = 0;
};

}  // namespace fabperf
