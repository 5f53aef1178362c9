#pragma once

#include "bench/loops/variants.h"
#include "bench/worker/lane_job.h"

namespace fabperf {

/// Takes one loop through the stages of a case.
template <class Loop>
class Performance {
 public:
  Performance(Loop& loop, LaneJob& job) : loop_(loop), job_(job) {}

  void run() {
    const bool leads = job_.script.leads.count != 0;
    loop_.open();
    job_.report();
    if (leads) {
      play(Stage::greet, [&] { greet(); });
      play(Stage::warm_up, [&] { warm_up(); });
    }
    serve_until(Stage::measure);
    const Interference before = Interference::so_far();
    if (leads) {
      play(Stage::measure, [&] { measure(); });
    } else {
      serve_until(Stage::finish);
    }
    job_.interference = Interference::so_far().since(before);
    serve_until(Stage::finish);
    if (job_.script.streams && notifies(job_.script.work.op)) {
      serve_while([&] { return job_.state->arrived < job_.expected; });
      check_arrivals(job_.state->arrived, job_.expected);
    }
  }

 private:
  template <class Condition>
  void serve_while(Condition condition) {
    while (condition()) {
      loop_.serve();
      if (job_.script.crowded) [[unlikely]] {
        sched_yield();
      }
    }
  }

  void serve_until(Stage awaited) {
    serve_while([&] {
      const Stage stage = job_.cues.stage.load(std::memory_order_acquire);
      // Between the stages that carry traffic, the processes that pass the cues along need a CPU more than we do.
      if (stage != Stage::measure && stage != Stage::warm_up && stage < awaited) [[unlikely]] {
        sched_yield();
      }
      return stage < awaited;
    });
  }

  template <class Act>
  void play(Stage stage, Act act) {
    serve_until(stage);
    act();
    job_.report();
  }

  void greet() {
    const std::uint32_t links = job_.greets ? job_.script.links : 0;
    for (std::uint32_t link = 0; link < links; ++link) {
      serve_while([&] { return !loop_.ledger().probe(link); });
    }
    for (std::uint32_t link = 0; link < links; ++link) {
      serve_while([&] { return job_.state->accounts[link].pending != Account::Pending::nothing; });
    }
  }

  Flow& fresh_flow() {
    Flow& flow = job_.board.lane(job_.index).flow;
    flow = Flow{};
    flow.series = Series(static_cast<std::uint64_t>(job_.series_width.count()));
    return flow;
  }

  void warm_up() {
    if (job_.warmup > Duration(0)) {
      const Extent extent{std::nullopt, job_.warmup};
      Flow& discarded = fresh_flow();
      Meter meter(discarded, Clock::get(), Clock::get().ticks(), extent);
      loop_.run(extent, meter);
    }
    fresh_flow();
  }

  void measure() {
    const Clock& clock = Clock::get();
    Duration late{};
    // The last thread to reach the line starts the clock for all.
    if (++job_.cues.at_start_line == job_.lanes) {
      job_.cues.started_at = Steady::now().time_since_epoch().count();
    } else {
      serve_while([&] { return job_.cues.started_at == 0; });
      late = Steady::now().time_since_epoch() - Steady::duration(job_.cues.started_at);
    }
    Meter meter(job_.board.lane(job_.index).flow, clock, clock.ticks() - clock.to_ticks(late), job_.extent);
    loop_.run(job_.extent, meter);
    job_.posted = job_.state->posted();
  }

  Loop& loop_;
  LaneJob& job_;
};

/// Runs a job on the calling thread.
template <Lane L>
void perform(L& lane, LaneJob& job) {
  with_loop(lane, job.script, *job.state, Lifeline(job.board.stop(), job.board.lane(job.index).progress),
            [&](auto& loop) { Performance(loop, job).run(); });
}

}  // namespace fabperf
