#pragma once

#include <algorithm>
#include <limits>

#include "bench/loops/features/walker.h"
#include "bench/loops/lane_state.h"
#include "bench/loops/loop_config.h"

namespace fabperf {

/// The initiator's dealings with the target: credits, verified slots, and proof of arrival.
template <Lane L>
class FlowControl {
 public:
  FlowControl(L& lane, const LoopConfig& config, LaneState& state, Verifier& verifier)
      : lane_(lane), config_(config), state_(state), verifier_(verifier), walker_(config) {
    // Slots that were filled for a refused post hold the last case's size.
    for (std::uint32_t link = 0; link < config.links; ++link) {
      state.accounts[link].filled = state.outbound[link].posted;
    }
  }

  /// How many more the target will take.
  [[nodiscard]] std::uint64_t credit(std::uint32_t link) const {
    return config_.rules.credits
               ? state_.accounts[link].peer.allowance - config_.counted_in(state_.outbound[link].posted)
               : std::numeric_limits<std::uint64_t>::max();
  }

  /// Fills and aims the next burst, which starts at message `first`.
  void load(std::uint32_t link, std::uint64_t first, std::uint32_t count) {
    for (std::uint64_t& filled = state_.accounts[link].filled; config_.work.verified && filled < first + count;
         ++filled) {
      verifier_.fill(link, filled);
    }
    for (std::uint32_t index = 0; index < count; ++index) {
      aim(link, first + index, count, index);
    }
  }

  /// The same for one answer, which carries the number of what it answers.
  void load_as(std::uint32_t link, std::uint64_t message) {
    if (config_.work.verified) {
      verifier_.fill(link, message);
    }
    aim(link, message, 1, 0);
  }

  /// Checks what the next `count` requests to retire have brought back.
  void check_retiring(std::uint32_t link, std::uint32_t count) {
    for (std::uint32_t index = 0; (fetches(config_.work.op) || config_.mix) && index < count; ++index) {
      verifier_.check_fetched(link, state_.outbound[link].retired + index);
    }
  }

  /// Whether everything retired is known to have arrived, and been checked if the run is verified.
  [[nodiscard]] bool settled(std::uint32_t link) const {
    const CreditState& account = state_.accounts[link];
    const Proof proof = config_.rules.proof;
    const std::uint64_t retired = state_.outbound[link].retired;
    // A mix may have writes, which need a probe, beside sends, which need the count.
    const bool probed = (proof != Proof::probe && !config_.mix) || account.proven == retired;
    const bool counted = proof != Proof::count || account.peer.done == config_.counted_in(retired);
    return account.pending == CreditState::Pending::nothing && (proof == Proof::completion || (probed && counted));
  }

  /// Posts whatever the link needs next. `drained` says that it has no more to send. False if the lane was busy.
  [[nodiscard]] bool tend(std::uint32_t link, bool drained) {
    CreditState& account = state_.accounts[link];
    if (account.pending != CreditState::Pending::nothing) {
      return true;
    }
    const Outbound& out = state_.outbound[link];
    const bool writes = config_.work.op == Op::write || config_.mix;
    // A write is announced only once a probe has proved it; atomics have nothing to check until they stop.
    const std::uint64_t to_announce = writes ? account.proven : out.retired;
    if (config_.rules.announces && to_announce > account.announced && (drained || !is_atomic(config_.work.op))) {
      return announce(link, to_announce);
    }
    const bool short_of_credit = out.posted != out.limit && credit(link) < config_.depth;
    const bool unproven = config_.rules.announces && writes && account.proven != out.retired;
    return short_of_credit || unproven || (drained && !settled(link)) ? probe(link) : true;
  }

  [[nodiscard]] bool probe(std::uint32_t link) {
    CreditState& account = state_.accounts[link];
    if (!lane_.probe(link)) {
      return false;
    }
    account.proving = state_.outbound[link].retired;
    account.pending = CreditState::Pending::probe;
    return true;
  }

  void on_control_done(std::uint32_t link) {
    CreditState& account = state_.accounts[link];
    if (account.pending == CreditState::Pending::probe) {
      account.proven = account.proving;
      account.peer = state_.memory.mailboxes[link].fetched.read().value_or(account.peer);
    }
    account.pending = CreditState::Pending::nothing;
  }

 private:
  void aim(std::uint32_t link, std::uint64_t message, std::uint32_t count, std::uint32_t index) {
    const std::uint64_t place = config_.work.verified ? 0 : walker_.next();
    WrAddress target = config_.work.verified ? verifier_.aim(link, message)
                                             : WrAddress{place, place, config_.work.op == Op::fetch_add ? 1U : 0U, 0};
    target.operand = config_.work.numbered ? message : target.operand;
    lane_.aim(count, index, target);
    if constexpr (SetsOpcode<L>) {
      if (config_.mix) {
        lane_.recast(index, config_.mix->at(message).op, config_.mix->at(message).size);
      }
    }
  }

  bool announce(std::uint32_t link, std::uint64_t count) {
    state_.memory.mailboxes[link].outgoing.write({count, 0});
    if (!lane_.announce(link)) {
      return false;
    }
    state_.accounts[link].announced = count;
    state_.accounts[link].pending = CreditState::Pending::announcement;
    return true;
  }

  L& lane_;
  const LoopConfig& config_;
  LaneState& state_;
  Verifier& verifier_;
  Walker walker_;
};

}  // namespace fabperf
