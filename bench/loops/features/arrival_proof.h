#pragma once

#include "bench/loops/features/feature.h"

namespace fabperf {

/// Posts a probe, unless a probe or an announcement is in flight on the link. Returns false if the lane was busy.
template <Lane L>
bool probe(L& lane, LaneState& state, std::uint32_t link) {
  CreditState& known = state.credits[link];
  if (known.pending != CreditState::Pending::nothing) {
    return true;
  }
  if (!lane.probe(link)) {
    return false;
  }
  known.proving = state.sends[link].completed;
  known.pending = CreditState::Pending::probe;
  return true;
}

/// Where a local completion does not prove arrival, the clock runs on until a probe does. A probe is an RDMA read of
/// the counts that the target publishes in its mailbox. Credits and verification use the same probes.
template <Lane L>
class ArrivalProof : public NoFeatures {
 public:
  explicit ArrivalProof(const Context<L>& context)
      : lane_(context.lane), config_(context.config), state_(context.state) {}

  [[nodiscard]] bool is_confirmed(std::uint32_t link) const {
    const CreditState& known = state_.credits[link];
    const Proof proof = config_.mailbox.proof;
    const std::uint64_t completed = state_.sends[link].completed;
    // A mix may have writes, which need a probe, beside sends, which need the count.
    const bool probed = (proof != Proof::probe && !config_.mix) || known.proven == completed;
    const bool counted = proof != Proof::count || known.peer.done == config_.counted_in(completed);
    return known.pending == CreditState::Pending::nothing && (proof == Proof::completion || (probed && counted));
  }

  bool post_control(std::uint32_t link, bool drained) {
    return !drained || is_confirmed(link) || probe(lane_, state_, link);
  }

  void on_control_done(std::uint32_t link) {
    CreditState& known = state_.credits[link];
    if (known.pending == CreditState::Pending::probe) {
      known.proven = known.proving;
      known.peer = state_.memory.mailboxes[link].fetched.read().value_or(known.peer);
    }
    known.pending = CreditState::Pending::nothing;
    state_.to_post.add(link);
  }

  /// The target publishes what has arrived, and how many messages it has room for.
  void after_refill(std::uint32_t link) {
    const RecvCounts& own = state_.receives[link];
    const std::uint64_t allowance = config_.receive_slots != 0 ? own.posted : own.arrived + config_.layout.slots;
    state_.memory.mailboxes[link].published.write({own.arrived, allowance});
  }

 private:
  L& lane_;
  const LoopConfig& config_;
  LaneState& state_;
};

}  // namespace fabperf
