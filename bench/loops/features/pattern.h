#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "transports/operation.h"

namespace fabperf {

/// The contents of one verified message. Every word depends on the sender, the link, the message's number and the
/// word's place, so data that is stale, shifted or from another queue pair does not pass.
class Pattern {
 public:
  Pattern(Side initiator, std::uint32_t link, std::uint64_t message);

  void fill(std::span<std::byte> data) const;
  [[nodiscard]] std::optional<std::size_t> first_difference(std::span<const std::byte> data) const;
  [[nodiscard]] std::byte byte_at(std::size_t offset, std::size_t size) const;

  /// What an atomic with this number leaves in its slot.
  [[nodiscard]] std::uint64_t value() const { return seed_; }

 private:
  [[nodiscard]] std::uint64_t word(std::size_t index) const { return seed_ + index * 0x9e3779b97f4a7c15; }

  std::uint64_t seed_;
  /// The last byte. It is never 0 and never what the slot held before, so even a one-byte message cannot be missed.
  std::byte tag_;
};

}  // namespace fabperf
