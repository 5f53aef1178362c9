#include "bench/loops/features/pattern.h"

#include <bit>
#include <cstring>

namespace fabperf {
namespace {

static_assert(std::endian::native == std::endian::little, "both ends must lay the pattern's words out alike");

constexpr std::size_t word_bytes = sizeof(std::uint64_t);

/// Spreads each input bit over the whole word, and maps distinct inputs to distinct outputs.
std::uint64_t scramble(std::uint64_t value) {
  for (int round = 0; round < 3; ++round) {
    value = (value ^ value >> 29U) * 0xd6e8feb86659fd93;
  }
  return value ^ value >> 32U;
}

}  // namespace

Pattern::Pattern(Side initiator, std::uint32_t link, std::uint64_t message)
    : seed_(scramble(scramble(2 * std::uint64_t{link} + 1 + static_cast<std::uint64_t>(initiator)) + message)),
      // Slots come in powers of two, which are never a multiple of 255.
      tag_(static_cast<std::byte>(1 + (message + link) % 255)) {}

std::byte Pattern::byte_at(std::size_t offset, std::size_t size) const {
  return offset + 1 == size ? tag_ : static_cast<std::byte>(word(offset / word_bytes) >> (8 * (offset % word_bytes)));
}

void Pattern::fill(std::span<std::byte> data) const {
  const std::size_t words = (data.size() - 1) / word_bytes;
  const Pattern own = *this;  // A copy cannot alias the data, so the loop vectorises.
  for (std::size_t index = 0; index < words; ++index) {
    const std::uint64_t value = own.word(index);
    std::memcpy(data.data() + index * word_bytes, &value, word_bytes);
  }
  for (std::size_t offset = words * word_bytes; offset < data.size(); ++offset) {
    data[offset] = byte_at(offset, data.size());
  }
}

std::optional<std::size_t> Pattern::first_difference(std::span<const std::byte> data) const {
  const std::size_t words = (data.size() - 1) / word_bytes;
  std::uint64_t differences = 0;
  for (std::size_t index = 0; index < words; ++index) {
    std::uint64_t value = 0;
    std::memcpy(&value, data.data() + index * word_bytes, word_bytes);
    differences |= value ^ word(index);
  }
  for (std::size_t offset = differences == 0 ? words * word_bytes : 0; offset < data.size(); ++offset) {
    if (data[offset] != byte_at(offset, data.size())) {
      return offset;
    }
  }
  // The words were wrong at first sight and are right now: the data was still landing after it was said to be there.
  return differences == 0 ? std::nullopt : std::optional<std::size_t>(0);
}

}  // namespace fabperf
