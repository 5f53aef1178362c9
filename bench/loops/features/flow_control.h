#pragma once

#include "bench/loops/features/arrival_proof.h"

namespace fabperf {

/// Credits: the initiator posts no more than the target has receives, or checked slots, for. On iWARP a send that finds
/// no receive is fatal, and in a verified run a slot must not be overwritten before it has been checked.
template <Lane L>
class FlowControl : public NoFeatures {
 public:
  explicit FlowControl(const Context<L>& context)
      : lane_(context.lane), config_(context.config), state_(context.state) {}

  [[nodiscard]] std::uint64_t credit(std::uint32_t link) const {
    return config_.mailbox.credits ? state_.credits[link].peer.allowance - config_.counted_in(state_.sends[link].posted)
                                   : unlimited;
  }

  /// Asks for more as soon as less than a window is left.
  bool post_control(std::uint32_t link, bool drained) {
    return drained || !needs_credit(link) || probe(lane_, state_, link);
  }

 private:
  [[nodiscard]] bool needs_credit(std::uint32_t link) const {
    return (!config_.streams || state_.sends[link].posted != state_.sends[link].limit) && credit(link) < config_.depth;
  }

  L& lane_;
  const LoopConfig& config_;
  LaneState& state_;
};

}  // namespace fabperf
