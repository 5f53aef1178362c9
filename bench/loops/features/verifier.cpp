#include "bench/loops/features/verifier.h"

#include <fmt/format.h>

#include <cstring>

#include "common/error.h"
#include "common/gpu.h"

namespace fabperf {

Verifier::Verifier(const LoopConfig& config, const LaneMemory& memory)
    : side_(config.side),
      op_(config.work.op),
      size_(config.work.size),
      mix_(config.mix.get()),
      number_mask_(config.work.numbered ? std::uint64_t{~0U} : ~std::uint64_t{0}),
      layout_(config.layout),
      staging_(memory.gpu != nullptr && config.work.verified ? size_ : 0),
      memory_(memory) {
  // Unreliable writes have no credits, so a slot may be overwritten during its check. Each slot thus keeps one pattern.
  if (config.work.numbered && op_ != Op::send) {
    number_mask_ = layout_.slots - 1;
  }
}

std::span<const std::byte> Verifier::contents(std::span<std::byte> place) const {
  if (memory_.gpu == nullptr) {
    return place;
  }
  const std::span copy = std::span(staging_).first(place.size());
  memory_.gpu->download(copy, place.data());
  return copy;
}

template <class Write>
void Verifier::produce(std::span<std::byte> place, Write write) const {
  const std::span draft = memory_.gpu == nullptr ? place : std::span(staging_).first(place.size());
  write(draft);
  if (memory_.gpu != nullptr) {
    memory_.gpu->upload(place.data(), draft);
  }
}

std::span<std::byte> Verifier::slot(std::byte* base, std::uint32_t link, std::uint64_t message) const {
  return {base + layout_.slot_offset(link, message), size_of(message)};
}

Pattern Verifier::pattern(Side initiator, std::uint32_t link, std::uint64_t message) const {
  return {initiator, memory_.first_link + link, message & number_mask_};
}

std::uint64_t Verifier::value_before(std::uint32_t link, std::uint64_t message) const {
  return message < layout_.slots ? 0 : pattern(side_, link, message - layout_.slots).value();
}

void Verifier::fill(std::uint32_t link, std::uint64_t message) const {
  if (is_atomic(op_)) {
    const std::uint64_t wrong_answer = ~value_before(link, message);
    produce(slot(memory_.local, link, message),
            [&](std::span<std::byte> data) { std::memcpy(data.data(), &wrong_answer, sizeof wrong_answer); });
  } else if (op_of(message) != Op::read) {
    produce(slot(memory_.local, link, message),
            [&](std::span<std::byte> data) { pattern(side_, link, message).fill(data); });
  }
}

WrAddress Verifier::address_of(std::uint32_t link, std::uint64_t message) const {
  WrAddress address{layout_.slot_offset(link, message), layout_.slot_offset(link, message)};
  if (is_atomic(op_)) {
    address.compare = value_before(link, message);
    address.operand = pattern(side_, link, message).value() - (op_ == Op::fetch_add ? address.compare : 0);
  }
  return address;
}

void Verifier::check_fetched(std::uint32_t link, std::uint64_t message) {
  const std::span<std::byte> data = slot(memory_.local, link, message);
  if (op_of(message) == Op::read) {
    check_bytes(contents(data), side_, link, message);
  } else if (is_atomic(op_)) {
    check_value(contents(data).data(), value_before(link, message), results_swapped_, "returned", link, message);
  }
}

bool Verifier::has_arrived(std::uint32_t link, std::uint64_t message) const {
  return !pattern(other(side_), link, message).first_difference(slot(memory_.exposed, link, message));
}

void Verifier::check_arrived(std::uint32_t link, std::uint64_t message, std::optional<std::uint64_t> offset) const {
  check_bytes(contents(offset ? std::span(memory_.exposed + *offset, size_) : slot(memory_.exposed, link, message)),
              other(side_), link, message);
}

void Verifier::check_length(std::uint32_t link, std::uint64_t message, std::uint64_t bytes) const {
  if (op_ == Op::send && bytes != size_) {
    fail(link, message, fmt::format("{} bytes arrived", bytes));
  }
}

void Verifier::fill_for_read(std::uint32_t link, std::uint64_t message) const {
  if (op_of(message) == Op::read) {
    produce(slot(memory_.exposed, link, message),
            [&](std::span<std::byte> data) { pattern(other(side_), link, message).fill(data); });
  }
}

void Verifier::check_final_values(std::uint32_t link, std::uint64_t messages) {
  for (std::uint64_t message = messages - std::min<std::uint64_t>(messages, layout_.slots); message < messages;
       ++message) {
    check_value(contents(slot(memory_.exposed, link, message)).data(), pattern(other(side_), link, message).value(),
                targets_swapped_, "final", link, message);
  }
}

void Verifier::check_bytes(std::span<const std::byte> data, Side initiator, std::uint32_t link,
                           std::uint64_t message) const {
  const Pattern expected = pattern(initiator, link, message);
  if (const auto offset = expected.first_difference(data)) {
    const auto found = std::to_integer<unsigned>(data[*offset]);
    const auto wanted = std::to_integer<unsigned>(expected.byte_at(*offset, data.size()));
    fail(link, message,
         found == wanted
             ? "part of it landed after its arrival was reported"
             : fmt::format("the first bad byte is at offset {}: {:#04x} instead of {:#04x}", *offset, found, wanted));
  }
}

void Verifier::check_value(const std::byte* place, std::uint64_t expected, std::optional<bool>& swapped,
                           const char* what, std::uint32_t link, std::uint64_t message) const {
  std::uint64_t found = 0;
  std::memcpy(&found, place, sizeof found);
  const std::uint64_t reversed = __builtin_bswap64(expected);
  if (!swapped && reversed != expected) {
    swapped = found == reversed;
  }
  if (const std::uint64_t wanted = swapped.value_or(false) ? reversed : expected; found != wanted) {
    fail(link, message,
         fmt::format("the first bad byte is at offset {}: the {} value is {:#x} instead of {:#x}",
                     std::countr_zero(found ^ wanted) / 8, what, found, wanted));
  }
}

void Verifier::fail(std::uint32_t link, std::uint64_t message, const std::string& detail) const {
  throw Error({Exit::corrupt,
               "corrupt_data",
               fmt::format("message {} on queue pair {} (a {} of {} bytes) is corrupt: {}", message,
                           memory_.first_link + link, name_of(op_of(message)), size_of(message), detail),
               "suspect the NIC, its firmware or driver, PCIe or memory; a run on each host alone tells which end",
               {}});
}

}  // namespace fabperf
