#pragma once

#include <cstdint>

#include "bench/loops/meter.h"

namespace fabperf {

/// Every hook that the loops call, with what it does in a plain run: nothing. A feature derives from this and
/// replaces the hooks that it needs. FeatureSet combines features, and variants/make_loop.h chooses the set.
struct NoFeatures {
  /// Whether `before_post` must see every request. Without that, a stream posts its prebuilt batches as they are.
  static constexpr bool per_request = false;

  // At the initiator:
  void on_start(const Meter& /*meter*/) {}
  /// How many more messages the link may post.
  [[nodiscard]] static std::uint64_t credit(std::uint32_t /*link*/) { return unlimited; }
  /// The next post has `count` requests, from the link's message number `first` on.
  void before_post(std::uint32_t /*link*/, std::uint64_t /*first*/, std::uint32_t /*count*/) {}
  void on_completed(std::uint32_t /*link*/, std::uint32_t /*count*/) {}
  /// Posts a probe or an announcement, if the link needs one. `drained`: all its messages are complete. Returns false
  /// if the lane was busy.
  static bool post_control(std::uint32_t /*link*/, bool /*drained*/) { return true; }
  void on_control_done(std::uint32_t /*link*/) {}
  /// Whether every completed message is known to have arrived.
  [[nodiscard]] static bool is_confirmed(std::uint32_t /*link*/) { return true; }
  /// `found` is false after an empty poll.
  void after_poll(bool /*found*/) {}
  /// Counts as progress for the supervisor, beside the messages.
  [[nodiscard]] static std::uint64_t waits() { return 0; }

  // Only in a stream:
  void on_clock(std::uint64_t /*now*/, const Meter& /*meter*/) {}
  void on_stop_posting() {}
  /// Whether the clock must run on after the last completion.
  static bool has_time_left(const Meter& /*meter*/) { return false; }

  // Only in a ping-pong:
  /// Arrivals that answer none of this end's messages.
  [[nodiscard]] static std::uint64_t head_start() { return 0; }
  /// Whether all of the message is there whose last byte has just changed.
  static bool is_whole(std::uint32_t /*link*/) { return true; }
  // FeatureSet builds these two from the hooks above.
  static bool waited_for_credit(auto& /*loop*/, std::uint32_t /*link*/) { return false; }
  void confirm_all(auto& /*loop*/) {}

  // At the target:
  /// Returns false for an arrival that the feature will count later.
  static bool on_arrived(std::uint32_t /*link*/, std::uint64_t /*bytes*/) { return true; }
  void before_refill() {}
  /// Whether the feature posts the receives itself. `post_receives` returns false if the lane was busy.
  [[nodiscard]] static bool places_receives() { return false; }
  static bool post_receives(std::uint32_t /*link*/) { return true; }
  void after_refill(std::uint32_t /*link*/) {}
  void after_serve(std::uint32_t /*completions*/) {}
};

}  // namespace fabperf
