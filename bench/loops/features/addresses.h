#pragma once

#include "bench/loops/features/feature.h"
#include "bench/loops/features/prng.h"

namespace fabperf {

/// Sets the address of each unverified request, where prebuilt ones will not do: with --working-set, in a mix, and for
/// messages that carry their number.
template <Lane L>
class Addresses : public NoFeatures {
 public:
  explicit Addresses(const Context<L>& context) : lane_(context.lane), config_(context.config), state_(context.state) {}

  static constexpr bool per_request = true;

  void before_post(std::uint32_t /*link*/, std::uint64_t first, std::uint32_t count) {
    const Work& work = config_.work;
    for (std::uint32_t index = 0; is_active_ && index < count; ++index) {
      const std::uint64_t offset = next_offset(sends_);
      lane_.aim(count, index, {offset, offset, work.numbered ? first + index : (work.op == Op::fetch_add ? 1U : 0U)});
    }
  }

  [[nodiscard]] bool places_receives() const { return is_active_ && config_.has_working_set; }

  bool post_receives(std::uint32_t link) {
    for (RecvCounts& own = state_.receives[link]; own.posted < own.arrived + config_.receive_slots; ++own.posted) {
      if (!lane_.refill_at(link, next_offset(receives_))) {
        return false;
      }
    }
    return true;
  }

 private:
  struct Cursor {
    Prng random;
    std::uint64_t position = 0;
  };

  std::uint64_t next_offset(Cursor& cursor) const {
    const AddressPattern& pattern = config_.addresses;
    const std::uint64_t index = pattern.is_random ? cursor.random.below(pattern.count) : cursor.position;
    cursor.position = cursor.position + 1 == pattern.count ? 0 : cursor.position + 1;
    return index * pattern.stride;
  }

  L& lane_;
  const LoopConfig& config_;
  LaneState& state_;
  bool is_active_ = config_.sets_addresses() && !config_.work.verified;
  Cursor sends_{Prng(config_.seed)};
  Cursor receives_{Prng(config_.seed)};
};

}  // namespace fabperf
