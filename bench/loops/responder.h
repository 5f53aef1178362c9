#pragma once

#include "bench/loops/features/walker.h"
#include "bench/loops/lane_state.h"
#include "bench/loops/loop_config.h"
#include "common/error.h"

namespace fabperf {

/// The target's side of a lane: it keeps receives posted, checks what is verified, and publishes its counts.
/// `Guarded` is false in a plain run, which takes those tests out of the code.
template <Lane L, bool Guarded>
class Responder {
 public:
  Responder(L& lane, const LoopConfig& config, LaneState& state, Verifier& verifier)
      : lane_(lane), config_(config), state_(state), verifier_(verifier), walker_(config) {}

  /// Gets ready for a case. The receives are posted by the next `service`.
  void open() {
    for (std::uint32_t link = 0; config_.responds && link < config_.links; ++link) {
      const std::uint64_t next = state_.inbound[link].arrived;
      for (std::uint32_t slot = 0;
           verified() && (config_.work.op == Op::read || config_.mix) && slot < config_.layout.slots; ++slot) {
        verifier_.stock(link, next + slot);
      }
      state_.to_refill.add(link);
    }
  }

  void on_arrived(std::uint32_t link, std::uint64_t bytes) {
    if (verified() && config_.mix) {
      // It is checked with the writes around it, when they are announced.
      ++state_.inbound[link].sends_arrived;
      return;
    }
    if (verified()) {
      check_arrival(link, bytes);
    }
    ++state_.inbound[link].arrived;
    ++state_.arrived;
    state_.to_refill.add(link);
  }

  /// Returns false if the lane was too busy to take every receive.
  bool service() {
    if (Guarded && config_.rules.announces && config_.responds) {
      for (std::uint32_t link = 0; link < config_.links; ++link) {
        follow_announcement(link);
      }
    }
    return state_.to_refill.empty() || refill_and_publish();
  }

 private:
  [[nodiscard]] bool verified() const { return Guarded && config_.work.verified; }

  void check_arrival(std::uint32_t link, std::uint64_t bytes) {
    std::uint64_t message = state_.inbound[link].arrived;
    std::optional<std::uint64_t> offset;
    if constexpr (ReportsRecvInfo<L>) {
      message = config_.work.numbered ? lane_.landing().number : message;
      offset = config_.work.op == Op::send ? std::optional(lane_.landing().offset) : std::nullopt;
    }
    verifier_.check_length(link, message, bytes);
    verifier_.check_arrived(link, message, offset);
  }

  /// Each send's receive goes into the slot of the message that it will be.
  bool refill_mixed(std::uint32_t link) {
    for (Inbound& in = state_.inbound[link]; in.receives_posted < in.arrived + config_.receive_slots;
         ++in.receives_posted) {
      if (config_.mix->at(in.receives_posted).op == Op::send &&
          !lane_.refill_at(link, config_.layout.place_of(link, in.receives_posted))) {
        return false;
      }
    }
    return true;
  }

  bool refill_and_publish() {
    bool served = true;
    state_.to_refill.work_through([&](std::uint32_t link) {
      const bool refilled = config_.receive_slots == 0 || refill(link);
      const Inbound& in = state_.inbound[link];
      const std::uint64_t allowance =
          config_.receive_slots != 0 ? in.receives_posted : in.arrived + config_.layout.slots;
      state_.memory.mailboxes[link].published.write({in.arrived, allowance});
      served = served && refilled;
      return !refilled;
    });
    return served;
  }

  bool refill(std::uint32_t link) {
    if (verified() && config_.mix) {
      return refill_mixed(link);
    }
    Inbound& in = state_.inbound[link];
    const std::uint32_t batch = config_.work.receive_batch;
    while (in.receives_posted + batch <= in.arrived + config_.receive_slots) {
      const std::uint32_t taken =
          Guarded && (verified() || config_.roams)
              ? lane_.refill_at(link, verified() ? config_.layout.place_of(link, in.receives_posted) : walker_.next())
              : lane_.refill(link, batch);
      in.receives_posted += taken;
      if (taken != batch) {
        return false;
      }
    }
    return true;
  }

  void follow_announcement(std::uint32_t link) {
    Inbound& in = state_.inbound[link];
    const std::uint64_t announced = state_.memory.mailboxes[link].announced.read().value_or(Counts{}).done;
    if (announced <= in.arrived || (config_.mix && in.sends_arrived < config_.mix->sends_in(announced))) {
      return;
    }
    if (is_atomic(config_.work.op)) {
      verifier_.check_final_values(link, announced);
    } else if (announced - in.arrived > config_.layout.slots) {
      throw protocol_error("it announced more messages than it was allowed");
    }
    for (std::uint64_t message = in.arrived; !is_atomic(config_.work.op) && message < announced; ++message) {
      if (verifier_.op_of(message) != Op::read) {
        verifier_.check_arrived(link, message);
      }
      verifier_.stock(link, message + config_.layout.slots);
    }
    state_.arrived += announced - in.arrived;
    in.arrived = announced;
    state_.to_refill.add(link);
  }

  L& lane_;
  const LoopConfig& config_;
  LaneState& state_;
  Verifier& verifier_;
  Walker walker_;
};

}  // namespace fabperf
