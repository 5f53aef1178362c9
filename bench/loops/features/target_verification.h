#pragma once

#include <optional>

#include "bench/loops/features/feature.h"
#include "bench/loops/features/verifier.h"
#include "common/error.h"

namespace fabperf {

/// --verify at the target: checks each message in its slot, and fills the slots that reads will fetch.
template <Lane L>
class TargetVerification : public NoFeatures {
 public:
  explicit TargetVerification(const Context<L>& context)
      : lane_(context.lane), config_(context.config), state_(context.state), verifier_(config_, state_.memory) {
    const bool is_read = config_.work.verified && config_.responds && (config_.work.op == Op::read || config_.mix);
    for (std::uint32_t link = 0; is_read && link < config_.links; ++link) {
      for (std::uint32_t slot = 0; slot < config_.layout.slots; ++slot) {
        verifier_.fill_for_read(link, state_.receives[link].arrived + slot);
      }
    }
  }

  bool on_arrived(std::uint32_t link, std::uint64_t bytes) {
    if (!config_.work.verified) {
      return true;
    }
    if (config_.mix) {
      // It is checked and counted with the writes around it, when they are announced.
      ++state_.mixed_sends_arrived[link];
      return false;
    }
    std::uint64_t message = state_.receives[link].arrived;
    std::optional<std::uint64_t> offset;
    if constexpr (ReportsRecvInfo<L>) {
      message = config_.work.numbered ? lane_.landing().number : message;
      offset = config_.work.op == Op::send ? std::optional(lane_.landing().offset) : std::nullopt;
    }
    verifier_.check_length(link, message, bytes);
    verifier_.check_arrived(link, message, offset);
    return true;
  }

  /// Few devices promise to place the last byte last, so the rest gets 100 ms before it is called corrupt.
  bool is_whole(std::uint32_t link) {
    const std::uint64_t message = state_.receives[link].arrived;
    if (!config_.work.verified || verifier_.has_arrived(link, message)) {
      whole_by_.reset();
      return true;
    }
    if (!whole_by_) {
      whole_by_ = Steady::now() + std::chrono::milliseconds(100);
    } else if (Steady::now() > *whole_by_) {
      verifier_.check_arrived(link, message);
    }
    return false;
  }

  void before_refill() {
    for (std::uint32_t link = 0; config_.mailbox.announces && config_.responds && link < config_.links; ++link) {
      check_announced(link);
    }
  }

  [[nodiscard]] bool places_receives() const { return config_.work.verified; }

  /// Each receive points at the slot of the message that will take it. In a mix, only the sends need one.
  bool post_receives(std::uint32_t link) {
    for (RecvCounts& own = state_.receives[link]; own.posted < own.arrived + config_.receive_slots; ++own.posted) {
      const bool needs_receive = !config_.mix || config_.mix->at(own.posted).op == Op::send;
      if (needs_receive && !lane_.refill_at(link, config_.layout.slot_offset(link, own.posted))) {
        return false;
      }
    }
    return true;
  }

 private:
  void check_announced(std::uint32_t link) {
    RecvCounts& own = state_.receives[link];
    const std::uint64_t announced = state_.memory.mailboxes[link].announced.read().value_or(Counts{}).done;
    if (announced <= own.arrived ||
        (config_.mix && state_.mixed_sends_arrived[link] < config_.mix->sends_in(announced))) {
      return;
    }
    if (is_atomic(config_.work.op)) {
      verifier_.check_final_values(link, announced);
    } else if (announced - own.arrived > config_.layout.slots) {
      throw protocol_error("it announced more messages than it was allowed");
    }
    for (std::uint64_t message = own.arrived; !is_atomic(config_.work.op) && message < announced; ++message) {
      if (verifier_.op_of(message) != Op::read) {
        verifier_.check_arrived(link, message);
      }
      verifier_.fill_for_read(link, message + config_.layout.slots);
    }
    state_.arrived += announced - own.arrived;
    own.arrived = announced;
    state_.to_refill.add(link);
  }

  L& lane_;
  const LoopConfig& config_;
  LaneState& state_;
  Verifier verifier_;
  std::optional<Deadline> whole_by_;
};

}  // namespace fabperf
