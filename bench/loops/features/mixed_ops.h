#pragma once

#include "bench/loops/features/feature.h"

namespace fabperf {

/// --mix: sets the operation and the size of each request, which follow from its message's number.
template <Lane L>
class MixedOps : public NoFeatures {
 public:
  explicit MixedOps(const Context<L>& context) : lane_(context.lane), mix_(context.config.mix.get()) {}

  static constexpr bool per_request = true;

  void before_post(std::uint32_t /*link*/, std::uint64_t first, std::uint32_t count) {
    if constexpr (SetsOpcode<L>) {
      for (std::uint32_t index = 0; mix_ != nullptr && index < count; ++index) {
        const Mix::Part& part = mix_->at(first + index);
        lane_.recast(index, part.op, part.size);
      }
    }
  }

 private:
  L& lane_;
  const Mix* mix_;
};

}  // namespace fabperf
