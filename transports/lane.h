#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "transports/work.h"

// The data-path half of the transport contract. A lane is what one thread drives: one completion queue and the links
// (queue pairs or endpoints) attached to it. Offsets count from the lane's own part of each buffer.

namespace fabperf {

/// One request's own offsets in the local and the remote buffer.
struct WrAddress {
  std::uint64_t local = 0;
  std::uint64_t remote = 0;
  std::uint64_t operand = 0;  ///< What an atomic adds or swaps in.
  std::uint64_t compare = 0;
};

/// What a lane tells its caller during a poll. Whatever the device does, each link's events come in posting order.
template <class S>
concept Sink = requires(S sink, std::uint32_t link, std::uint32_t count, std::uint64_t bytes) {
  sink.on_retired(link, count);  // The oldest `count` requests are complete.
  sink.on_arrived(link, bytes);  // The next send or write-with-immediate is in place. Only a send's size is sure.
  sink.on_control_done(link);    // The probe or announcement is complete.
};

/// A caller that waits for one completion at a time. A lane may return after the first, and not look for a second.
template <class S>
concept WantsOneCompletion = S::wants_one_completion;

struct DiscardingSink {
  void on_retired(std::uint32_t /*link*/, std::uint32_t /*count*/) {}
  void on_arrived(std::uint32_t /*link*/, std::uint64_t /*bytes*/) {}
  void on_control_done(std::uint32_t /*link*/) {}
};

/// A lane that can sleep, after a poll that found nothing, until a completion comes or a few milliseconds pass.
template <class L>
concept WaitsForEvents = requires(L lane) {
  lane.sleep();
};

/// A lane that can set a request's operation and size, after `aim`. In a mix the caller does that for every request.
template <class L>
concept SetsOpcode = requires(L lane, std::uint32_t index, Op op, std::uint64_t size) {
  lane.recast(index, op, size);
};

struct RecvInfo {
  std::uint64_t offset = 0;  ///< Of the receive that it took.
  std::uint32_t number = 0;
};

/// A lane on which a message may be lost, or take another link's receive. During `on_arrived`, `landing` tells which
/// message took which receive.
template <class L>
concept ReportsRecvInfo = requires(L lane) {
  { lane.landing() } -> std::same_as<RecvInfo>;
};

/// Apart from `prepare`, nothing here allocates, locks or blocks. A busy transport takes fewer requests than it was
/// offered, and the caller polls and tries again. A failure is thrown.
template <class L>
concept Lane = requires(L lane, Work work, std::uint32_t link, std::uint32_t count, std::uint64_t offset, Burst burst,
                        WrAddress address, DiscardingSink sink) {
  lane.prepare(work);
  /// Sets the address of request `index` of the next burst, which will have `count`. Called for all requests or none.
  lane.aim(count, /*index=*/count, address);
  { lane.post(link, burst) } -> std::same_as<std::uint32_t>;
  /// Returns how many completions it read.
  { lane.poll(sink) } -> std::same_as<std::uint32_t>;
  /// Posts receives: `count` at the next offsets of the cycle, or one at `offset`.
  { lane.refill(link, count) } -> std::same_as<std::uint32_t>;
  { lane.refill_at(link, offset) } -> std::same_as<bool>;
  /// Reads the peer's Mailbox::published. Its completion also proves that every write completed before it has arrived.
  { lane.probe(link) } -> std::same_as<bool>;
  /// Writes Mailbox::outgoing to the peer. A link has one probe or announcement in flight at most.
  { lane.announce(link) } -> std::same_as<bool>;
};

// Released names, for backends that use them.
using Aim = WrAddress;
using Landing = RecvInfo;
template <class L>
concept Sleeper = WaitsForEvents<L>;
template <class L>
concept Mixer = SetsOpcode<L>;
template <class L>
concept Loose = ReportsRecvInfo<L>;

}  // namespace fabperf
