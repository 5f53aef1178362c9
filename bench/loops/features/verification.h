#pragma once

#include <vector>

#include "bench/loops/features/arrival_proof.h"
#include "bench/loops/features/verifier.h"

namespace fabperf {

/// --verify at the initiator: fills each message's slot, and checks what reads and atomics bring back. Where the target
/// sees no completions, it announces how many messages the target can check.
template <Lane L>
class Verification : public NoFeatures {
 public:
  explicit Verification(const Context<L>& context)
      : lane_(context.lane),
        config_(context.config),
        state_(context.state),
        verifier_(config_, state_.memory),
        filled_(config_.links) {}

  static constexpr bool per_request = true;

  void before_post(std::uint32_t link, std::uint64_t first, std::uint32_t count) {
    if (!config_.work.verified) {
      return;
    }
    // The slots of a post that the lane refused are still filled.
    Range& filled = filled_[link];
    filled = {first, first >= filled.first && first <= filled.end ? filled.end : first};
    for (; filled.end < first + count; ++filled.end) {
      verifier_.fill(link, filled.end);
    }
    for (std::uint32_t index = 0; index < count; ++index) {
      WrAddress address = verifier_.address_of(link, first + index);
      address.operand = config_.work.numbered ? first + index : address.operand;
      lane_.aim(count, index, address);
    }
  }

  void on_completed(std::uint32_t link, std::uint32_t count) {
    const bool brings_data = config_.work.verified && (fetches(config_.work.op) || config_.mix);
    for (std::uint32_t index = 0; brings_data && index < count; ++index) {
      verifier_.check_fetched(link, state_.sends[link].completed + index);
    }
  }

  bool post_control(std::uint32_t link, bool drained) {
    const CreditState& known = state_.credits[link];
    if (!config_.mailbox.announces || known.pending != CreditState::Pending::nothing) {
      return true;
    }
    // A write is announced only once a probe has proved its arrival. Atomics are checked only by their final values.
    const bool writes = config_.work.op == Op::write || config_.mix;
    const std::uint64_t checkable = writes ? known.proven : state_.sends[link].completed;
    if (checkable > known.announced && (drained || !is_atomic(config_.work.op))) {
      return announce(link, checkable);
    }
    return checkable == state_.sends[link].completed || probe(lane_, state_, link);
  }

 private:
  struct Range {
    std::uint64_t first = 0;
    std::uint64_t end = 0;
  };

  bool announce(std::uint32_t link, std::uint64_t count) {
    state_.memory.mailboxes[link].outgoing.write({count, 0});
    if (!lane_.announce(link)) {
      return false;
    }
    state_.credits[link].announced = count;
    state_.credits[link].pending = CreditState::Pending::announcement;
    return true;
  }

  L& lane_;
  const LoopConfig& config_;
  LaneState& state_;
  Verifier verifier_;
  std::vector<Range> filled_;  ///< For each link, the messages whose slots hold their data.
};

}  // namespace fabperf
