#pragma once

#include <algorithm>
#include <limits>

#include "bench/loops/features/flow_control.h"
#include "bench/loops/features/pacer.h"
#include "bench/loops/idler.h"
#include "bench/loops/meter.h"
#include "bench/loops/responder.h"

namespace fabperf {

/// The streaming loop: a sliding window on each link, topped up as completions free it. `Guarded` adds credits,
/// verification, pacing, working sets and mixes; the plain variant has none of them in its code.
template <Lane L, bool Guarded>
class Stream {
 public:
  Stream(L& lane, const LoopConfig& config, LaneState& state, StopToken stop_token)
      : lane_(lane),
        config_(config),
        state_(state),
        stop_token_(stop_token),
        idler_(config),
        pacer_(config),
        verifier_(config_, state.memory),
        ledger_(lane, config_, state, verifier_),
        responder_(lane, config_, state, verifier_) {}

  /// Gets ready to be the peer's target.
  void open() {
    lane_.prepare(config_.work);
    responder_.open();
    while (!responder_.service()) {
      serve();
    }
  }

  /// One turn as a target only.
  void serve() {
    constexpr std::uint32_t rich_poll = 32;
    const std::uint32_t found = turn();
    if (found == 0) {
      idler_.doze(lane_);
    }
    if (found < rich_poll && config_.rests) {
      // Long enough for the initiator to post a few dozen small messages without a fight for the lock.
      const Deadline rested = Steady::now() + std::chrono::microseconds(4);
      while (Steady::now() < rested) {
      }
    }
    static_cast<void>(check_in());
  }

  [[nodiscard]] FlowControl<L>& ledger() { return ledger_; }
  [[nodiscard]] Idler& idler() { return idler_; }

  /// Sends for the extent, drains, and returns once every message is known to have arrived.
  void run(const RunLength& extent, Meter& meter) {
    const std::uint64_t before = state_.retired;
    bool posting = true;
    meter.flow().confirmed = config_.rules.proof == Proof::completion && !config_.lossy;
    begin(extent, meter);
    polls_ = empty_polls_ = 0;
    // Reading the clock costs as much as posting several messages, so quick turns share one reading.
    constexpr std::uint32_t most_turns = 16;
    const std::uint64_t quick = meter.clock().to_ticks(std::chrono::microseconds(4));
    std::uint64_t last_reading = 0;
    bool cut_short = false;
    for (std::uint32_t turns = 1; !stream_for(turns);) {
      const std::uint64_t now = meter.now();
      turns = now - last_reading < quick ? std::min(2 * turns, most_turns) : std::max(turns / 4, 1U);
      last_reading = now;
      if (state_.retired - before != meter.flow().messages) {
        meter.count(now, state_.retired - before);
      }
      const bool stop = check_in();
      if (posting && (stop || meter.time_is_up(now))) {
        posting = false;
        cut_short = !meter.time_is_up(now);
        wind_down();
      }
      if constexpr (Guarded) {
        release_due(now, meter, posting);
      }
    }
    if constexpr (Guarded) {
      // The last message owns the time until the next would have been due. Without that, few messages overstate a rate.
      while (pacer_.active() && !cut_short && meter.now() < pacer_.due() && !check_in()) {
        turn();
        ++waits_;
      }
    }
    meter.count(meter.now(), state_.retired - before);
    meter.flow().confirmed = !config_.lossy;
    meter.flow().complete = !cut_short;
    meter.flow().polls = polls_;
    meter.flow().empty_polls = empty_polls_;
  }

  void on_retired(std::uint32_t link, std::uint32_t count) {
    if (Guarded && config_.work.verified) {
      ledger_.check_retiring(link, count);
    }
    state_.outbound[link].retired += count;
    state_.retired += count;
    state_.to_post.add(link);
  }

  void on_arrived(std::uint32_t link, std::uint64_t bytes) { responder_.on_arrived(link, bytes); }

  void on_control_done(std::uint32_t link) {
    ledger_.on_control_done(link);
    state_.to_post.add(link);
  }

 private:
  [[nodiscard]] bool check_in() const {
    return stop_token_.check_in(state_.retired + state_.arrived + (Guarded ? waits_ : 0));
  }

  /// Lets go the bursts whose time has come, to each link in turn. After a stall it catches up.
  void release_due(std::uint64_t now, const Meter& meter, bool posting) {
    if (!pacer_.active() || !posting) {
      return;
    }
    // Waiting for the clock with nothing in flight is no stall.
    waits_ += state_.retired == released_ ? 1U : 0U;
    for (std::uint32_t most = 4 * config_.depth; most != 0 && pacer_.due() <= now && !meter.time_is_up(pacer_.due());
         --most) {
      std::uint64_t& released = state_.accounts[next_paced_].released;
      if (released >= state_.outbound[next_paced_].limit) {
        return;
      }
      released += config_.work.batch;
      released_ += config_.work.batch;
      state_.to_post.add(next_paced_);
      next_paced_ = next_paced_ + 1 == config_.links ? 0 : next_paced_ + 1;
      pacer_.advance();
    }
  }

  std::uint32_t turn() {
    const std::uint32_t completions = lane_.poll(*this);
    responder_.service();
    return completions;
  }

  /// The hot loop. Returns true once every link has finished.
  bool stream_for(std::uint32_t turns) {
    for (; turns != 0; --turns) {
      state_.to_post.work_through([this](std::uint32_t link) { return !attend(link); });
      if (unfinished_ == 0) {
        return true;
      }
      const bool busy = turn() != 0;
      ++polls_;
      empty_polls_ += busy ? 0 : 1;
      // A guarded link is forever probing, which is no reason to keep the CPU from the peer that it waits for.
      if ((Guarded || !busy) && idler_.active()) [[unlikely]] {
        idler_.idle(lane_, !busy);
      }
    }
    return false;
  }

  void begin(const RunLength& extent, const Meter& meter) {
    pacer_.start(meter.start());
    next_paced_ = 0;
    released_ = state_.retired;
    for (std::uint32_t link = 0; link < config_.links; ++link) {
      Outbound& out = state_.outbound[link];
      out.limit = extent.messages ? out.posted + *extent.messages : std::numeric_limits<std::uint64_t>::max();
      out.finished = false;
      state_.accounts[link].released = pacer_.active() ? out.posted : std::numeric_limits<std::uint64_t>::max();
      state_.to_post.add(link);
    }
    unfinished_ = config_.links;
  }

  void wind_down() {
    for (std::uint32_t link = 0; link < config_.links; ++link) {
      Outbound& out = state_.outbound[link];
      if (!out.finished) {
        // Requests that asked for no completion need one more behind them that does.
        out.limit = out.posted + (out.unsignalled != 0 ? 1 : 0);
        state_.accounts[link].released = std::numeric_limits<std::uint64_t>::max();
        state_.to_post.add(link);
      }
    }
  }

  /// Does all that can be done for a link until its next completion. Returns false if the lane was too busy.
  bool attend(std::uint32_t link) {
    Outbound& out = state_.outbound[link];
    if (out.retired != out.limit) [[likely]] {
      const bool posted = top_up(link, out);
      return Guarded ? ledger_.tend(link, false) && posted : posted;
    }
    if (!ledger_.settled(link)) {
      return ledger_.tend(link, true);
    }
    finish(link, out);
    return true;
  }

  [[gnu::noinline]] void finish(std::uint32_t link, Outbound& out) {
    if (!std::exchange(out.finished, true)) {
      --unfinished_;
      state_.finished_at[link] = Clock::get().ticks();
    }
  }

  bool top_up(std::uint32_t link, Outbound& out) {
    const std::uint32_t batch = config_.work.batch;
    const std::uint32_t every = config_.work.signal_every;
    const std::uint64_t left = out.limit - out.posted;
    std::uint64_t room = config_.depth - (out.posted - out.retired);
    if constexpr (Guarded) {
      room = std::min({room, ledger_.credit(link), state_.accounts[link].released - out.posted});
    }
    // The very last message is held back for the closing burst, which signals it.
    const bool closes = left <= room && left != 0;
    auto to_go = static_cast<std::uint32_t>(closes ? left - 1 : std::min(room, left));
    while (to_go >= batch) {
      // Two cases leave nothing to decide: batches that each end in their one completion, and batches with none.
      const std::uint32_t quiet = std::min(to_go, every - 1 - out.unsignalled);
      const std::uint64_t before = out.posted;
      bool taken = true;
      if (!Guarded && batch == every && out.unsignalled == 0) {
        taken = post_alike<true>(link, out, to_go, batch);
      } else if (!Guarded && quiet >= batch) {
        taken = post_alike<false>(link, out, quiet, batch);
      } else {
        taken = post(link, out, batch, false);
      }
      if (!taken) {
        return false;
      }
      to_go -= static_cast<std::uint32_t>(out.posted - before);
    }
    if (closes) {
      return post(link, out, to_go + 1, true);
    }
    // Less than a batch fits. Wait for more room, unless no completion is coming to make any.
    return to_go == 0 || out.posted - out.retired != out.unsignalled || post(link, out, to_go, false);
  }

  /// Posts as many whole batches as fit in `most`, and returns whether the lane took them all.
  template <bool Signalled>
  bool post_alike(std::uint32_t link, Outbound& out, std::uint32_t most, std::uint32_t batch) {
    std::uint32_t left = most;
    std::uint32_t taken = batch;
    for (; left >= batch && taken == batch; left -= taken) {
      taken = lane_.post(link, Signalled ? Burst::self_contained(batch) : Burst::quiet(batch));
    }
    out.posted += most - left;
    if (!Signalled) {
      out.unsignalled += most - left;
    } else if (taken != batch) {
      out.unsignalled = taken;
    }
    return taken == batch;
  }

  /// Posts one burst, and returns whether the lane took all of it.
  bool post(std::uint32_t link, Outbound& out, std::uint32_t count, bool closes) {
    if (Guarded && config_.aims()) {
      ledger_.load(link, out.posted, count);
    }
    const std::uint32_t every = config_.work.signal_every;
    const std::uint32_t taken = lane_.post(link, {count, every - 1 - out.unsignalled, every, out.unsignalled, closes});
    out.posted += taken;
    std::uint32_t unsignalled = out.unsignalled + taken;
    while (unsignalled >= every) {
      unsignalled -= every;
    }
    out.unsignalled = closes && taken == count ? 0 : unsignalled;
    return taken == count;
  }

  L& lane_;
  const LoopConfig config_;
  LaneState& state_;
  StopToken stop_token_;
  Idler idler_;
  std::uint32_t unfinished_ = 0;
  std::uint64_t polls_ = 0;
  std::uint64_t empty_polls_ = 0;
  std::uint64_t waits_ = 0;
  std::uint64_t released_ = 0;
  std::uint32_t next_paced_ = 0;
  Pacer pacer_;
  Verifier verifier_;
  FlowControl<L> ledger_;
  Responder<L, Guarded> responder_;
};

}  // namespace fabperf
