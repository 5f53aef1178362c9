#pragma once

#include "bench/loops/features/feature.h"

namespace fabperf {

/// Where the peer sends no measurements, both ends time the same ping-pong. The end that moves second stays one arrival
/// ahead, so that each of its answers also starts a round trip of its own.
class SymmetricPingPong : public NoFeatures {
 public:
  explicit SymmetricPingPong(const auto& context)
      : head_start_(context.config.is_symmetric_ping_pong && !context.config.moves_first ? 1 : 0) {}

  [[nodiscard]] std::uint64_t head_start() const { return head_start_; }

  /// The first exchange includes the wait for the peer to start, so it is no sample.
  static void first_exchange(auto& loop, const LoopConfig& config) {
    if (config.moves_first) {
      loop.wait_until([&] { return loop.try_post(0); });
    }
    loop.wait_until([&] { return loop.is_answered(0); });
  }

  /// Answers the peer's last message, and waits for this end's requests to complete.
  static void last_exchange(auto& loop, const LoopConfig& config, const LaneState& state) {
    if (!config.moves_first) {
      loop.wait_until([&] { return loop.try_post(0); });
    }
    loop.wait_until([&] { return state.awaiting_completion == 0; });
  }

 private:
  std::uint64_t head_start_;
};

}  // namespace fabperf
