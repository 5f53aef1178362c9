#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "transports/operation.h"

// The data-path half of the transport contract. A lane is what one thread drives: one completion queue and the links
// (queue pairs or endpoints) attached to it. Offsets count from the lane's own part of each buffer.

namespace fabperf {

/// One case, given before the clock starts so that the lane can build its requests.
struct Work {
  Op op = Op::write;
  std::uint64_t size = 0;
  std::uint32_t batch = 1;          ///< The most requests in one post.
  std::uint32_t signal_every = 1;   ///< 0: nothing completes locally; see Traits::silent_inline.
  std::uint32_t receive_batch = 1;  ///< The most receives in one refill.
  std::uint64_t receive_size = 0;   ///< Receives outlive a case, so each has room for the run's largest message.
  std::uint64_t stride = 0;         ///< Requests that are not aimed walk through `steps` places this far apart.
  std::uint32_t steps = 1;
  bool inlined = false;
  bool verified = false;  ///< The caller relies on which messages completed, not only on how many.
  bool numbered = false;  ///< Each message carries its WrAddress::operand, which the peer finds in its RecvInfo.
};

/// Points one request at its own memory.
struct WrAddress {
  std::uint64_t local = 0;
  std::uint64_t remote = 0;
  std::uint64_t operand = 0;  ///< What an atomic adds or swaps in.
  std::uint64_t compare = 0;
};

/// Requests posted together, and which of them ask for a completion.
struct Burst {
  std::uint32_t count = 0;
  std::uint32_t first_signal = 0;  ///< An index, or anything past the end for none.
  std::uint32_t signal_every = 1;
  std::uint32_t unsignalled = 0;  ///< Earlier requests that the next completion also retires.
  bool closes = false;            ///< The last request is signalled whatever the cadence.

  /// Calls `visit(index, requests that its completion retires)` for each signalled request.
  template <class Visit>
  void for_each_signal(Visit visit) const {
    std::uint32_t covered = 0U - unsignalled;
    for (std::uint32_t index = first_signal; index < count; index += signal_every) {
      visit(index, index + 1 - covered);
      covered = index + 1;
    }
    if (closes && covered != count) {
      visit(count - 1, count - covered);
    }
  }

  // The two common shapes. Written like this, they leave the compiler nothing of for_each_signal's loop.
  [[nodiscard]] static Burst quiet(std::uint32_t count) { return {count, count}; }
  [[nodiscard]] static Burst self_contained(std::uint32_t count) { return {count, count, 1, 0, true}; }
};

/// What a lane tells its caller during a poll. Whatever the device does, each link's events come in posting order.
template <class S>
concept Sink = requires(S sink, std::uint32_t link, std::uint32_t count, std::uint64_t bytes) {
  sink.on_retired(link, count);  // The oldest `count` requests are complete.
  sink.on_arrived(link, bytes);  // The next send or write-with-immediate is in place. Only a send's size is sure.
  sink.on_control_done(link);    // The probe or announcement is complete.
};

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

/// A lane that can give an aimed request another operation and size. In a mix the caller does that for every one.
template <class L>
concept SetsOpcode = requires(L lane, std::uint32_t index, Op op, std::uint64_t size) {
  lane.recast(index, op, size);
};

struct RecvInfo {
  std::uint64_t offset = 0;  ///< Of the receive that it took.
  std::uint32_t number = 0;
};

/// A lane on which a message may be lost, or take another link's receive. During `on_arrived` it says which came where.
template <class L>
concept ReportsRecvInfo = requires(L lane) {
  { lane.landing() } -> std::same_as<RecvInfo>;
};

/// Apart from `prepare`, nothing here allocates, locks or blocks. A busy transport takes fewer requests than it was
/// offered, and the caller polls and tries again. A failure is thrown.
template <class L>
concept Lane = requires(L lane, Work work, std::uint32_t link, std::uint32_t count, std::uint64_t offset, Burst burst,
                        WrAddress aim, DiscardingSink sink) {
  lane.prepare(work);
  /// Redirects request `index` of the next burst, which will have `count`. A caller aims all requests or none.
  lane.aim(count, /*index=*/count, aim);
  { lane.post(link, burst) } -> std::same_as<std::uint32_t>;
  /// Returns how many completions it read.
  { lane.poll(sink) } -> std::same_as<std::uint32_t>;
  { lane.refill(link, count) } -> std::same_as<std::uint32_t>;
  { lane.refill_at(link, offset) } -> std::same_as<bool>;
  /// Reads the peer's Mailbox::published. Its completion also proves that every write retired before it has arrived.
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
