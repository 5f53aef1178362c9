#pragma once

#include <optional>
#include <span>

#include "bench/loops/features/pattern.h"
#include "bench/loops/lane_state.h"
#include "bench/loops/loop_config.h"
#include "transports/lane.h"

namespace fabperf {

/// Writes and checks the slots of one lane. Messages are numbered per link, from the start of the connection. A
/// failed check throws an error that names the first bad byte.
class Verifier {
 public:
  Verifier(const LoopConfig& config, const LaneMemory& memory);

  [[nodiscard]] Op op_of(std::uint64_t message) const { return mix_ != nullptr ? mix_->at(message).op : op_; }

  // At the initiator:
  void fill(std::uint32_t link, std::uint64_t message) const;
  [[nodiscard]] WrAddress address_of(std::uint32_t link, std::uint64_t message) const;
  /// What a read or an atomic brought back.
  void check_fetched(std::uint32_t link, std::uint64_t message);

  // At the target:
  [[nodiscard]] bool has_arrived(std::uint32_t link, std::uint64_t message) const;
  /// `offset` is where it was placed, if that may not be its own slot.
  void check_arrived(std::uint32_t link, std::uint64_t message,
                     std::optional<std::uint64_t> offset = std::nullopt) const;
  void check_length(std::uint32_t link, std::uint64_t message, std::uint64_t bytes) const;
  /// Fills the slot that the message will fetch, if it is a read.
  void fill_for_read(std::uint32_t link, std::uint64_t message) const;
  /// What `messages` atomics have left behind.
  void check_final_values(std::uint32_t link, std::uint64_t messages);

 private:
  [[nodiscard]] std::uint64_t size_of(std::uint64_t message) const {
    return mix_ != nullptr ? mix_->at(message).size : size_;
  }
  [[nodiscard]] std::span<std::byte> slot(std::byte* base, std::uint32_t link, std::uint64_t message) const;
  // On a GPU these two go through a copy.
  [[nodiscard]] std::span<const std::byte> contents(std::span<std::byte> place) const;
  template <class Write>
  void produce(std::span<std::byte> place, Write write) const;
  [[nodiscard]] Pattern pattern(Side initiator, std::uint32_t link, std::uint64_t message) const;
  [[nodiscard]] std::uint64_t value_before(std::uint32_t link, std::uint64_t message) const;
  void check_bytes(std::span<const std::byte> data, Side initiator, std::uint32_t link, std::uint64_t message) const;
  void check_value(const std::byte* place, std::uint64_t expected, std::optional<bool>& swapped, const char* what,
                   std::uint32_t link, std::uint64_t message) const;
  [[noreturn]] void fail(std::uint32_t link, std::uint64_t message, const std::string& detail) const;

  Side side_;
  Op op_;
  std::uint64_t size_;
  const Mix* mix_;
  std::uint64_t number_mask_;
  BufferLayout layout_;
  mutable std::vector<std::byte> staging_;
  LaneMemory memory_;
  // Some NICs keep or return atomics big-endian. The first value shows which, and the rest must agree.
  std::optional<bool> results_swapped_;
  std::optional<bool> targets_swapped_;
};

}  // namespace fabperf
