#pragma once

#include <memory>

#include "bench/loops/lane_job.h"
#include "bench/loops/variants.h"

namespace fabperf {

/// Takes one loop through the stages of a case.
template <class Loop>
class CaseRunner {
 public:
  CaseRunner(Loop& loop, LaneJob& job) : loop_(loop), job_(job) {}

  void run() {
    const bool leads = job_.config.leads.count != 0;
    loop_.open();
    opened_at_ = Clock::get().ticks();
    arrived_before_ = job_.state->arrived;
    job_.report();
    if (leads) {
      play(Phase::greet, [&] { greet(); });
      play(Phase::warm_up, [&] { warm_up(); });
    }
    if (job_.counts_arrivals()) {
      play(Phase::pause, [&] { await_stragglers(); });
      arrived_before_ = job_.state->arrived;
      first_arrival_at_ = 0;
    }
    serve_until(Phase::measure);
    const Interference before = Interference::so_far();
    if (leads) {
      play(Phase::measure, [&] { measure(); });
    } else if (job_.config.times_arrivals) {
      play(Phase::measure, [&] { listen(); });
    } else {
      serve_until(Phase::finish);
    }
    job_.interference = Interference::so_far().since(before);
    if (leads) {
      play(Phase::cool_down, [&] { cool_down(); });
    }
    serve_until(Phase::finish);
    if (job_.counts_arrivals()) {
      await_stragglers();
      job_.arrivals = {job_.state->arrived - arrived_before_,
                       first_arrival_at_ == 0 ? 0 : Clock::get().to_ns(last_arrival_at_ - first_arrival_at_)};
    } else if (job_.expected && job_.config.streams && notifies(job_.config.work.op)) {
      serve_while([&] { return job_.state->arrived < *job_.expected; });
      check_arrivals(job_.state->arrived, *job_.expected);
    }
  }

 private:
  template <class Condition>
  void serve_while(Condition condition) {
    while (condition()) {
      loop_.serve();
      if (job_.config.lossy && std::exchange(arrived_seen_, job_.state->arrived) != job_.state->arrived) [[unlikely]] {
        last_arrival_at_ = Clock::get().ticks();
        first_arrival_at_ = first_arrival_at_ == 0 ? last_arrival_at_ : first_arrival_at_;
      }
      if (job_.config.crowded) [[unlikely]] {
        sched_yield();
      }
    }
  }

  /// Whether an unreliable flow has been silent for so long, since `since` at the earliest, that no more will come.
  [[nodiscard]] bool has_dried_up(std::uint64_t since, Duration silence) const {
    return job_.config.lossy &&
           Clock::get().ticks() - std::max(since, last_arrival_at_) > Clock::get().to_ticks(silence);
  }

  /// Until all that the peer has posted is here, or the rest is lost.
  void await_stragglers() {
    const std::uint64_t since = Clock::get().ticks();
    const auto missing = [&] { return job_.state->arrived + job_.state->written_off < job_.expected.value_or(0); };
    serve_while([&] { return missing() && !has_dried_up(since, std::chrono::milliseconds(250)); });
    job_.state->written_off = missing() ? job_.expected.value_or(0) - job_.state->arrived : job_.state->written_off;
  }

  [[nodiscard]] std::uint64_t count_posted() const {
    std::uint64_t total = 0;
    for (const Outbound& link : job_.state->outbound) {
      total += job_.config.counted_in(link.posted);
    }
    return total;
  }

  /// `shares` comes with what each link had retired before.
  void note_shares(const Meter& meter) {
    for (std::size_t link = 0; link < job_.shares.size(); ++link) {
      const std::uint64_t before = job_.shares[link].messages;
      const std::uint64_t after = job_.state->outbound[link].retired;
      job_.shares[link] = {after - before, meter.clock().to_ns(job_.state->finished_at[link] - meter.start())};
      for (std::size_t part = 0; job_.config.mix && part < job_.config.mix->parts().size(); ++part) {
        own_flow().parts.at(part) += job_.config.mix->count_of(part, after) - job_.config.mix->count_of(part, before);
      }
    }
  }

  [[nodiscard]] static bool carries_traffic(Phase stage) {
    return stage == Phase::warm_up || stage == Phase::measure || stage == Phase::cool_down;
  }

  void serve_until(Phase awaited) {
    serve_while([&] {
      const Phase stage = job_.cues.stage.load(std::memory_order_acquire);
      // Between the stages that carry traffic, the processes that pass the cues along need a CPU more than we do.
      if (!carries_traffic(stage) && stage < awaited) [[unlikely]] {
        sched_yield();
      }
      return stage < awaited;
    });
  }

  template <class Act>
  void play(Phase stage, Act act) {
    serve_until(stage);
    act();
    job_.report();
  }

  void greet() {
    const std::uint32_t links = job_.greets ? job_.config.links : 0;
    for (std::uint32_t link = 0; link < links; ++link) {
      serve_while([&] { return !loop_.ledger().probe(link); });
    }
    for (std::uint32_t link = 0; link < links; ++link) {
      serve_while([&] { return job_.state->accounts[link].pending != CreditState::Pending::nothing; });
    }
  }

  [[nodiscard]] Flow& own_flow() const { return job_.board.lane(job_.index).flow; }
  [[nodiscard]] bool stopping() const { return job_.board.stop().load(std::memory_order_relaxed) != Stop::no; }

  Flow& freshen(Flow& flow) const {
    flow = Flow{};
    flow.series = Series(static_cast<std::uint64_t>(job_.series_width.count()));
    return flow;
  }

  /// Comes before the case's first traffic, whichever stage that is in.
  void begin() {
    if (began_at_) {
      return;
    }
    if constexpr (requires { loop_.begin_rally(); }) {
      if (job_.config.is_symmetric_ping_pong) {
        loop_.begin_rally();
      }
    }
    began_at_ = Steady::now();
    if (job_.has_curtain) {
      loop_.idler().drop_curtain_at(ends_at() + std::chrono::milliseconds(200));
    }
  }

  [[nodiscard]] Deadline ends_at() const { return *began_at_ + job_.warmup + job_.extent.duration + job_.cooldown; }

  void run_loop(const RunLength& extent, Meter& meter) {
    try {
      if (!curtain_has_fallen_) {
        loop_.run(extent, meter);
      }
    } catch (const PeerDeadline&) {
      curtain_has_fallen_ = true;
    }
  }

  void run_unmeasured(Duration length, Flow& discarded) {
    const RunLength extent{std::nullopt, length};
    begin();
    Meter meter(freshen(discarded), Clock::get(), Clock::get().ticks(), extent);
    run_loop(extent, meter);
  }

  void warm_up() {
    if (job_.warmup > Duration(0)) {
      run_unmeasured(job_.warmup, own_flow());
    }
    freshen(own_flow());
    job_.posted = count_posted();
  }

  void cool_down() {
    const Duration left = job_.has_curtain ? ends_at() - Steady::now() : job_.cooldown;
    if (left > Duration(0) && !stopping()) {
      run_unmeasured(left, *std::make_unique<Flow>());
    }
    job_.posted = count_posted();
  }

  void measure() {
    const Clock& clock = Clock::get();
    const std::uint64_t cued_at = clock.ticks();
    for (std::size_t link = 0; link < job_.shares.size(); ++link) {
      job_.shares[link].messages = job_.state->outbound[link].retired;
    }
    begin();
    Duration late{};
    // The last thread to reach the line starts the clock for all.
    if (++job_.cues.at_start_line == job_.lanes) {
      job_.cues.started_at = Steady::now().time_since_epoch().count();
    } else {
      serve_while([&] { return job_.cues.started_at == 0; });
      late = Steady::now().time_since_epoch() - Steady::duration(job_.cues.started_at);
    }
    const std::uint64_t arrived = job_.state->arrived;
    RunLength extent = job_.extent;
    const bool counted_rally = job_.config.is_symmetric_ping_pong && extent.messages;
    if (counted_rally) {
      --*extent.messages;
    }
    Meter meter(own_flow(), clock, extent.messages == 0U ? cued_at : clock.ticks() - clock.to_ticks(late), extent);
    if (!job_.samples_ns.empty()) {
      meter.keep_samples_in(job_.samples_ns.data());
    }
    if (extent.messages == 0U) {
      // A rally of one has nothing to show but its opening.
      meter.sample(cued_at, clock.ticks());
      own_flow().complete = own_flow().confirmed = true;
    } else {
      run_loop(extent, meter);
    }
    note_shares(meter);
    job_.arrived_meanwhile = job_.state->arrived - arrived;
    if (curtain_has_fallen_) {
      accept_shortened(own_flow(), extent);
    }
    if constexpr (requires { loop_.end_rally(); }) {
      if (counted_rally && own_flow().complete) {
        loop_.end_rally();
      }
    }
  }

  /// Times the peer's stream by its arrivals.
  void listen() {
    const Clock& clock = Clock::get();
    const std::uint64_t& arrived = job_.state->arrived;
    const std::uint64_t links = job_.config.links;
    const std::uint64_t last = job_.extent.messages ? arrived_before_ + *job_.extent.messages * links
                                                    : std::numeric_limits<std::uint64_t>::max();
    serve_while([&] { return arrived == arrived_before_ && !stopping(); });
    // What had queued up before the first look came at unknown times, so it is left out.
    const std::uint64_t backlog_ends = std::min(last, arrived_before_ + links * job_.config.receive_slots);
    std::uint64_t seen = arrived_before_;
    serve_while([&] { return std::exchange(seen, arrived) != arrived && arrived < backlog_ends; });
    const Deadline warm = Steady::now() + job_.warmup;
    serve_while([&] { return Steady::now() < warm && !stopping(); });

    // If that was all of it, time it from before the peer could start, which can only understate the rate.
    const bool missed = arrived >= last;
    const std::uint64_t first = missed ? arrived_before_ : arrived;
    Flow& flow = freshen(own_flow());
    Meter meter(flow, clock, missed ? opened_at_ : clock.ticks(), job_.extent);
    flow.confirmed = true;
    serve_while([&] {
      const std::uint64_t now = meter.now();
      if (arrived - first != flow.messages) {
        meter.count(now, arrived - first);
      }
      return arrived < last && !meter.time_is_up(now) && !stopping() &&
             !has_dried_up(meter.start(), std::chrono::seconds(2));
    });
    flow.lost = job_.extent.messages && arrived < last && !stopping() ? last - arrived : 0;
    if (!stopping()) {
      accept_shortened(flow, job_.extent);
    }
  }

  Loop& loop_;
  LaneJob& job_;
  std::uint64_t opened_at_ = 0;
  std::uint64_t arrived_before_ = 0;
  std::uint64_t arrived_seen_ = 0;
  std::uint64_t first_arrival_at_ = 0;
  std::uint64_t last_arrival_at_ = 0;
  std::optional<Deadline> began_at_;
  bool curtain_has_fallen_ = false;
};

/// Runs a job on the calling thread.
template <Lane L>
void perform(L& lane, LaneJob& job) {
  // An unreliable request completes even when the cable is out, so only the target can show progress.
  std::atomic<std::uint64_t> unheeded{0};
  const bool is_blind = job.config.counts_loss && !job.config.responds;
  with_loop(lane, job.config, *job.state,
            StopToken(job.board.stop(), is_blind ? unheeded : job.board.lane(job.index).progress),
            [&](auto& loop) { CaseRunner(loop, job).run(); });
}

}  // namespace fabperf
