#pragma once

#include <algorithm>
#include <limits>

#include "bench/loops/lane_state.h"
#include "bench/loops/script.h"

namespace fabperf {

/// The initiator's dealings with the target: credits, verified slots, and proof of arrival.
template <Lane L>
class Ledger {
 public:
  Ledger(L& lane, const Script& script, LaneState& state, Verifier& verifier)
      : lane_(lane), script_(script), state_(state), verifier_(verifier) {
    // Slots that were filled for a refused post hold the last case's size.
    for (std::uint32_t link = 0; link < script.links; ++link) {
      state.accounts[link].filled = state.outbound[link].posted;
    }
  }

  /// How many more the target will take.
  [[nodiscard]] std::uint64_t credit(std::uint32_t link) const {
    return script_.rules.credits ? state_.accounts[link].peer.allowance - state_.outbound[link].posted
                                 : std::numeric_limits<std::uint64_t>::max();
  }

  /// Fills and aims the next burst, which starts at message `first`.
  void load(std::uint32_t link, std::uint64_t first, std::uint32_t count) {
    for (std::uint64_t& filled = state_.accounts[link].filled; filled < first + count; ++filled) {
      verifier_.fill(link, filled);
    }
    for (std::uint32_t index = 0; index < count; ++index) {
      lane_.aim(count, index, verifier_.aim(link, first + index));
    }
  }

  /// Checks what the next `count` requests to retire have brought back.
  void check_retiring(std::uint32_t link, std::uint32_t count) {
    for (std::uint32_t index = 0; fetches(script_.work.op) && index < count; ++index) {
      verifier_.check_fetched(link, state_.outbound[link].retired + index);
    }
  }

  /// Whether everything retired is known to have arrived, and been checked if the run is verified.
  [[nodiscard]] bool settled(std::uint32_t link) const {
    const Account& account = state_.accounts[link];
    const Proof proof = script_.rules.proof;
    const std::uint64_t known = proof == Proof::probe ? account.proven : account.peer.done;
    return account.pending == Account::Pending::nothing &&
           (proof == Proof::completion || known == state_.outbound[link].retired);
  }

  /// Posts whatever the link needs next. `drained` says that it has no more to send. False if the lane was busy.
  [[nodiscard]] bool tend(std::uint32_t link, bool drained) {
    Account& account = state_.accounts[link];
    if (account.pending != Account::Pending::nothing) {
      return true;
    }
    const Outbound& out = state_.outbound[link];
    const bool writes = script_.work.op == Op::write;
    // A write is announced only once a probe has proved it; atomics have nothing to check until they stop.
    const std::uint64_t to_announce = writes ? account.proven : out.retired;
    if (script_.rules.announces && to_announce > account.announced && (drained || !is_atomic(script_.work.op))) {
      return announce(link, to_announce);
    }
    const bool short_of_credit = out.posted != out.limit && credit(link) < script_.depth;
    const bool unproven = script_.rules.announces && writes && account.proven != out.retired;
    return short_of_credit || unproven || (drained && !settled(link)) ? probe(link) : true;
  }

  [[nodiscard]] bool probe(std::uint32_t link) {
    Account& account = state_.accounts[link];
    if (!lane_.probe(link)) {
      return false;
    }
    account.proving = state_.outbound[link].retired;
    account.pending = Account::Pending::probe;
    return true;
  }

  void on_control_done(std::uint32_t link) {
    Account& account = state_.accounts[link];
    if (account.pending == Account::Pending::probe) {
      account.proven = account.proving;
      account.peer = state_.memory.mailboxes[link].fetched.read().value_or(account.peer);
    }
    account.pending = Account::Pending::nothing;
  }

 private:
  bool announce(std::uint32_t link, std::uint64_t count) {
    state_.memory.mailboxes[link].outgoing.write({count, 0});
    if (!lane_.announce(link)) {
      return false;
    }
    state_.accounts[link].announced = count;
    state_.accounts[link].pending = Account::Pending::announcement;
    return true;
  }

  L& lane_;
  const Script& script_;
  LaneState& state_;
  Verifier& verifier_;
};

}  // namespace fabperf
