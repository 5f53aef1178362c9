#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

namespace fabperf {

struct Counts {
  std::uint64_t done = 0;       ///< Messages that the target has finished with.
  std::uint64_t allowance = 0;  ///< How many, in all, the initiator may have posted.
};

/// Counts that cross the fabric while their owner may be changing them. The checksum detects a torn read.
class alignas(32) CounterSnapshot {
 public:
  void write(Counts counts) {
    done_.store(counts.done, std::memory_order_release);
    allowance_.store(counts.allowance, std::memory_order_release);
    checksum_.store(checksum_of(counts), std::memory_order_release);
  }

  [[nodiscard]] std::optional<Counts> read() const {
    const std::uint64_t checksum = checksum_.load(std::memory_order_acquire);
    const Counts counts{done_.load(std::memory_order_acquire), allowance_.load(std::memory_order_acquire)};
    return checksum == checksum_of(counts) ? std::optional(counts) : std::nullopt;
  }

 private:
  static std::uint64_t checksum_of(Counts counts) { return counts.done * 0x9e3779b97f4a7c15 + counts.allowance; }

  std::atomic<std::uint64_t> done_{0};
  std::atomic<std::uint64_t> allowance_{0};
  std::atomic<std::uint64_t> checksum_{0};
};

/// One for each link, in registered memory. Credits and confirmations travel through it as one-sided operations, so
/// they take no receive and can never be mistaken for a measured message.
struct Mailbox {
  CounterSnapshot published;  ///< The target keeps it current, and the peer's probe reads it.
  CounterSnapshot announced;  ///< The peer's announcement is written here.
  CounterSnapshot fetched;    ///< Our probe reads into this.
  CounterSnapshot outgoing;   ///< The source of our announcement.
};

/// The released name, for backends that use it.
using Note = CounterSnapshot;

}  // namespace fabperf
