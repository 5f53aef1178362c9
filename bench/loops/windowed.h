#pragma once

#include <bit>
#include <vector>

#include "bench/loops/features/pacer.h"
#include "bench/loops/round_trip.h"

namespace fabperf {

/// The guarded round trip, which can also keep a window of messages in flight: an open loop, or one that outlives a
/// lost message. In an open loop each sample runs from when its message was due, so a stall is charged to every message
/// that it holds up.
template <Lane L, Arrival Seen>
class Windowed : public RoundTrip<L, Seen, true> {
  using Base = RoundTrip<L, Seen, true>;
  using Base::lane_, Base::ledger_, Base::responder_, Base::config_, Base::state_;

 public:
  Windowed(L& lane, const LoopConfig& config, LaneState& state, StopToken stop_token)
      : Base(lane, config, state, stop_token),
        pacer_(config),
        ring_(config.windowed ? std::bit_ceil(std::max(config.depth, config.receive_slots)) : 0),
        flights_(std::size_t{ring_} * config.links),
        windows_(config.windowed ? config.links : 0),
        patience_(Clock::get().to_ticks(std::chrono::milliseconds(250))) {
    for (std::uint32_t link = 0; link < windows_.size(); ++link) {
      windows_[link].resolved = windows_[link].heard = state.outbound[link].posted;
    }
  }

  void serve() {
    if (!config_.windowed) {
      return Base::serve();
    }
    if (!turn(nullptr)) {
      this->idler_.doze(lane_);
    }
    static_cast<void>(check_in());
  }

  void run(const RunLength& extent, Meter& meter) {
    if constexpr (Seen != Arrival::last_byte) {
      if (config_.windowed) {
        return run_window(extent, meter);
      }
    }
    Base::run(extent, meter);
  }

  void on_retired(std::uint32_t link, std::uint32_t count) {
    Base::on_retired(link, count);
    for (std::uint32_t index = 0; Seen == Arrival::completion && index < count; ++index) {
      hear(link, windows_[link].heard);
    }
    state_.to_post.add(link);
  }

  void on_arrived(std::uint32_t link, std::uint64_t bytes) {
    const std::uint64_t position = state_.inbound[link].arrived;
    std::uint64_t number = position;
    if constexpr (ReportsRecvInfo<L>) {
      // Only the lower half travels.
      const std::uint64_t near = windows_[link].resolved;
      number = config_.work.numbered ? near + (lane_.landing().number - static_cast<std::uint32_t>(near)) : position;
    }
    Base::on_arrived(link, bytes);
    if (leads(link)) {
      hear(link, number);
    } else {
      flight(link, position).number = number;
    }
    state_.to_post.add(link);
  }

  void on_control_done(std::uint32_t link) {
    Base::on_control_done(link);
    state_.to_post.add(link);
  }

 private:
  struct Flight {
    std::uint64_t due = 0;
    std::uint64_t number = 0;  ///< At the end that echoes.
    bool answered = false;
  };

  struct Window {
    std::uint64_t resolved = 0;  ///< Messages that have become a sample or a loss.
    std::uint64_t heard = 0;     ///< One past the latest that was answered.
  };

  [[nodiscard]] bool leads(std::uint32_t link) const { return link - config_.leads.first < config_.leads.count; }
  Flight& flight(std::uint32_t link, std::uint64_t message) {
    return flights_[std::size_t{link} * ring_ + (message & (ring_ - 1))];
  }

  /// An unreliable request completes whether or not it arrives, so only answers show progress.
  [[nodiscard]] bool check_in() const {
    return this->stop_token_.check_in(state_.arrived + waits_ + (config_.lossy ? 0 : state_.retired));
  }

  /// An answer that comes after its message was given up is ignored.
  void hear(std::uint32_t link, std::uint64_t number) {
    if (number >= windows_[link].resolved && number < state_.outbound[link].posted) {
      flight(link, number).answered = true;
      windows_[link].heard = std::max(windows_[link].heard, number + 1);
    }
  }

  bool turn(Meter* meter) {
    const bool found = lane_.poll(*this) != 0;
    now_ = meter == nullptr ? now_ : meter->now();
    state_.to_post.work_through(
        [&](std::uint32_t link) { return !(leads(link) ? meter == nullptr || resolve(link, *meter) : answer(link)); });
    responder_.service();
    return found;
  }

  bool answer(std::uint32_t link) {
    const Outbound& out = state_.outbound[link];
    while (Seen == Arrival::receive && out.posted != state_.inbound[link].arrived) {
      if (!this->try_post(link, flight(link, out.posted).number)) {
        return false;
      }
    }
    return true;
  }

  /// Returns false if the link needs another look before anything more comes on it.
  bool resolve(std::uint32_t link, Meter& meter) {
    Window& window = windows_[link];
    for (; window.resolved != state_.outbound[link].posted; ++window.resolved, --in_flight_) {
      const Flight& oldest = flight(link, window.resolved);
      if (oldest.answered) {
        meter.sample(oldest.due, now_);
        lost_last_ = false;
      } else if (config_.lossy &&
                 (window.resolved < window.heard || now_ - std::max(oldest.due, last_post_) > patience_)) {
        ++meter.flow().lost;
        lost_last_ = true;
      } else {
        break;
      }
    }
    const bool tended = !this->verified() || Seen != Arrival::completion || ledger_.tend(link, false);
    return tended && (!config_.lossy || window.resolved == state_.outbound[link].posted);
  }

  /// Posts the next message, if it is due and there is room.
  bool launch_next() {
    const std::uint32_t link = config_.leads.first + state_.next_lead;
    const std::uint64_t message = state_.outbound[link].posted;
    if (pacer_.active() ? pacer_.due() > now_ : in_flight_ != 0) {
      return false;
    }
    state_.to_post.add(link);
    if (message - windows_[link].resolved == config_.depth || ledger_.credit(link) == 0 || !this->try_post(link)) {
      return false;
    }
    flight(link, message) = {pacer_.active() ? pacer_.due() : now_, 0, false};
    last_post_ = now_;
    ++in_flight_;
    static_cast<void>(this->next_lead());
    if (pacer_.active()) {
      pacer_.advance();
    }
    return true;
  }

  void run_window(const RunLength& extent, Meter& meter) {
    std::uint64_t left =
        extent.messages ? *extent.messages * config_.leads.count : std::numeric_limits<std::uint64_t>::max();
    meter.flow().confirmed = true;
    pacer_.start(meter.start());
    now_ = meter.now();
    bool stopped = false;
    for (bool posting = true; posting || in_flight_ != 0;) {
      while (posting && left != 0 && !(pacer_.active() && meter.time_is_up(pacer_.due())) && launch_next()) {
        --left;
      }
      const bool found = turn(&meter);
      stopped = stopped || (check_in() && posting);
      // As in a stream, the last message owns the time until the next would have been due.
      const bool over = (left == 0 || meter.time_is_up(now_)) && (!pacer_.active() || pacer_.due() <= now_);
      posting = posting && !stopped && !over;
      // Waiting for the clock with nothing in flight is no stall.
      waits_ += in_flight_ == 0 && !lost_last_ ? 1U : 0U;
      if (this->idler_.active()) [[unlikely]] {
        this->idler_.idle(lane_, !found && in_flight_ != 0);
      }
    }
    meter.count(now_, meter.flow().messages);
    meter.flow().complete = !stopped;
    this->settle();
  }

  Pacer pacer_;
  std::uint32_t ring_;
  std::vector<Flight> flights_;
  std::vector<Window> windows_;
  std::uint64_t patience_;
  std::uint64_t now_ = 0;
  std::uint64_t last_post_ = 0;
  std::uint64_t in_flight_ = 0;
  std::uint64_t waits_ = 0;
  bool lost_last_ = false;
};

}  // namespace fabperf
