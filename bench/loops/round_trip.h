#pragma once

#include <atomic>
#include <limits>

#include "bench/loops/features/flow_control.h"
#include "bench/loops/idler.h"
#include "bench/loops/meter.h"
#include "bench/loops/responder.h"

namespace fabperf {

/// How an end sees that a message has come.
enum class Arrival : std::uint8_t {
  completion,  ///< Reads and atomics: the request's own completion brings the answer.
  receive,     ///< Sends and writes with an immediate.
  last_byte,   ///< Plain writes: the message's last byte changes.
};

/// The round-trip loop: one message in flight, on each link in turn. One reading of the clock ends a sample and starts
/// the next, so no time goes uncounted, and the bookkeeping is done while the next message is on its way.
/// `Guarded` adds verification and working sets.
template <Lane L, Arrival Seen, bool Guarded>
class RoundTrip {
 public:
  RoundTrip(L& lane, const LoopConfig& config, LaneState& state, StopToken stop_token)
      : lane_(lane),
        config_(config),
        state_(state),
        stop_token_(stop_token),
        idler_(config),
        verifier_(config_, state.memory),
        ledger_(lane, config_, state, verifier_),
        responder_(lane, config_, state, verifier_) {}

  /// Gets ready to be the peer's target.
  void open() {
    lane_.prepare(config_.work);
    for (std::uint32_t link = 0; link < config_.links; ++link) {
      state_.outbound[link].limit = std::numeric_limits<std::uint64_t>::max();
      if constexpr (Seen == Arrival::last_byte) {
        // A new size may put the last byte where an earlier case left data. Anywhere else it is left alone, because a
        // stock peer does not wait for us before it writes there.
        if (config_.work.size <= state_.largest_size) {
          last_byte(state_.memory.exposed, link) = 0;
        }
        state_.inbound[link].mark = 0;
        state_.outbound[link].mark = 0;
      }
    }
    state_.largest_size = std::max(state_.largest_size, config_.work.size);
    responder_.open();
    while (!responder_.service()) {
      serve();
    }
  }

  /// One turn of echoing.
  void serve() {
    const bool found = poll();
    echo();
    responder_.service();
    if (!found) {
      idler_.doze(lane_);
    }
    static_cast<void>(check_in());
  }

  [[nodiscard]] FlowControl<L>& ledger() { return ledger_; }
  [[nodiscard]] Idler& idler() { return idler_; }

  void run(const RunLength& extent, Meter& meter) {
    std::uint64_t left =
        extent.messages ? *extent.messages * config_.leads.count : std::numeric_limits<std::uint64_t>::max();
    meter.flow().confirmed = true;
    std::uint32_t link = next_lead();
    std::uint64_t sent = meter.now();
    launch(link, sent, meter);
    for (bool more = true; more;) {
      await([&] { return has_answer(link); });
      const std::uint64_t answered = meter.now();
      const std::uint64_t began = sent;
      const bool done = --left == 0 || meter.time_is_up(answered);
      more = !done && !stopping_;
      if (more) [[likely]] {
        link = next_lead();
        sent = answered;
        launch(link, sent, meter);
      }
      meter.sample(began, answered);
      meter.flow().complete = done;
      responder_.service();
      stopping_ = check_in();
    }
    settle();
  }

  /// A rally's first message waits for the peer to get started, so it is no sample. The end that moves second then
  /// stays one arrival ahead, which makes each of its answers the start of a round trip.
  void begin_rally() {
    head_start_ = config_.moves_first ? 0 : 1;
    if (config_.moves_first) {
      await([&] { return try_post(0); });
    }
    await([&] { return has_answer(0); });
  }

  /// Gives the last answer, and sees it delivered.
  void end_rally() {
    if (!config_.moves_first) {
      await([&] { return try_post(0); });
    }
    await([&] { return state_.awaited == 0; });
  }

  void on_retired(std::uint32_t link, std::uint32_t count) {
    if (verified()) {
      ledger_.check_retiring(link, count);
    }
    state_.outbound[link].retired += count;
    state_.retired += count;
    state_.awaited -= count;
  }

  void on_arrived(std::uint32_t link, std::uint64_t bytes) { responder_.on_arrived(link, bytes); }
  void on_control_done(std::uint32_t link) { ledger_.on_control_done(link); }

 protected:
  [[nodiscard]] bool verified() const { return Guarded && config_.work.verified; }
  [[nodiscard]] bool check_in() const { return stop_token_.check_in(state_.retired + state_.arrived); }

  static std::uint32_t advance(std::uint32_t& position, LinkRange range) {
    const std::uint32_t link = range.first + position;
    position = position + 1 == range.count ? 0 : position + 1;
    return link;
  }

  std::uint32_t next_lead() { return advance(state_.next_lead, config_.leads); }

  std::uint8_t& last_byte(std::byte* buffer, std::uint32_t link) const {
    return *reinterpret_cast<std::uint8_t*>(buffer + config_.layout.offset_of(link, 0) + config_.work.size - 1);
  }

  bool poll() {
    if constexpr (Seen == Arrival::last_byte) {
      // Polling an empty queue would only delay the sight of the byte. An occasional look still finds errors.
      if (!config_.needs_progress && state_.awaited == 0 && ++skipped_polls_ != 0) {
        return false;
      }
    }
    return lane_.poll(*this) != 0;
  }

  /// Spins until `ready`, serving the peer meanwhile.
  template <class Ready>
  void await(Ready ready) {
    for (bool found = poll(); !ready(); found = poll()) {
      echo();
      responder_.service();
      stopping_ = check_in();
      if (idler_.active()) [[unlikely]] {
        idler_.idle(lane_, !found);
      }
    }
  }

  template <class Ready>
  void tend_until(std::uint32_t link, bool drained, Ready ready) {
    await([&] {
      if (ready()) {
        return true;
      }
      // If the lane is busy, the next spin tries again.
      static_cast<void>(ledger_.tend(link, drained));
      return false;
    });
  }

  void watch_last_byte(std::uint32_t link) {
    Inbound& in = state_.inbound[link];
    const std::uint8_t mark = std::atomic_ref(last_byte(state_.memory.exposed, link)).load(std::memory_order_acquire);
    if (mark != in.mark && (!verified() || has_landed(link, in.arrived))) {
      in.mark = mark;
      ++in.arrived;
      ++state_.arrived;
    }
  }

  /// Few devices promise that the last byte lands last, so the rest gets a moment before it is called corrupt.
  bool has_landed(std::uint32_t link, std::uint64_t message) {
    if (verifier_.has_arrived(link, message)) {
      patience_ends_.reset();
      return true;
    }
    if (!patience_ends_) {
      patience_ends_ = Steady::now() + std::chrono::milliseconds(100);
    } else if (Steady::now() > *patience_ends_) {
      verifier_.check_arrived(link, message);
    }
    return false;
  }

  bool has_answer(std::uint32_t link) {
    if constexpr (Seen == Arrival::last_byte) {
      watch_last_byte(link);
    }
    const Outbound& out = state_.outbound[link];
    return (Seen == Arrival::completion ? out.retired : state_.inbound[link].arrived - head_start_) == out.posted;
  }

  void echo() {
    const std::uint32_t link = config_.follows.first + state_.next_follow;
    if (Seen != Arrival::completion && config_.follows.count != 0 && !has_answer(link) && try_post(link)) {
      advance(state_.next_follow, config_.follows);
    }
  }

  /// Posts the message that starts a sample.
  void launch(std::uint32_t link, std::uint64_t& sent, const Meter& meter) {
    if constexpr (Guarded && Seen == Arrival::completion) {
      // Waiting for the target to restock is no part of a read's latency.
      if (ledger_.credit(link) == 0) {
        tend_until(link, false, [&] { return ledger_.credit(link) != 0; });
        sent = meter.now();
      }
    }
    if (!try_post(link)) [[unlikely]] {
      await([&] { return try_post(link); });
    }
  }

  bool try_post(std::uint32_t link, std::optional<std::uint64_t> number = std::nullopt) {
    Outbound& out = state_.outbound[link];
    if (out.posted - out.retired == config_.send_slots) [[unlikely]] {
      return false;
    }
    // The answer to the last message shows that the transport has finished with its buffer.
    if constexpr (Guarded) {
      number ? ledger_.load_as(link, *number) : ledger_.load(link, out.posted, 1);
    } else if constexpr (Seen == Arrival::last_byte) {
      last_byte(state_.memory.local, link) = static_cast<std::uint8_t>(out.mark + 1);
      lane_.aim(1, 0, {config_.layout.offset_of(link, 0), config_.layout.offset_of(link, 0)});
    }
    const std::uint32_t every = config_.work.signal_every;
    const bool signalled = out.unsignalled + 1 == every;
    if (lane_.post(link, signalled ? Burst{1, 0, every, out.unsignalled} : Burst::quiet(1)) == 0) [[unlikely]] {
      return false;
    }
    ++out.posted;
    ++out.mark;
    if (every == 0) {
      ++out.retired;
    } else if (signalled) {
      state_.awaited += every;
      out.unsignalled = 0;
    } else {
      ++out.unsignalled;
    }
    return true;
  }

  /// Lets the target check what it still has to.
  void settle() {
    for (std::uint32_t link = 0; verified() && Seen == Arrival::completion && link < config_.links; ++link) {
      tend_until(link, true, [&] { return ledger_.settled(link); });
    }
  }

  L& lane_;
  const LoopConfig config_;
  LaneState& state_;
  StopToken stop_token_;
  Idler idler_;
  std::uint64_t head_start_ = 0;
  bool stopping_ = false;
  std::uint8_t skipped_polls_ = 0;
  std::optional<Deadline> patience_ends_;
  Verifier verifier_;
  FlowControl<L> ledger_;
  Responder<L, Guarded> responder_;
};

}  // namespace fabperf
