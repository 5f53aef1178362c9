#pragma once

#include "bench/plan/plan.h"
#include "common/channel.h"
#include "common/error.h"

namespace fabperf {

/// What an admitted client may ask of a server. docs/security.md gives the reasons for the defaults.
struct ServerLimits {
  std::uint64_t message_bytes = Channel::default_limit;
  std::uint64_t nesting = 32;
  std::uint64_t memory_bytes = std::uint64_t{64} << 30U;
  std::uint64_t queue_pairs = 32768;
  std::uint64_t threads = 256;
  std::uint64_t run_seconds = 7 * 24 * 3600;
  std::uint64_t clients = 256;
  bool concurrent = false;  ///< Runs share a NIC instead of taking turns.
  bool silent = false;      ///< It prints nothing of its clients, which report for both ends.

  /// Refuses what the plan alone shows to be too much. Memory, and the length of a counted run, show only later.
  void check(const Plan& plan) const;
  [[nodiscard]] Error too_long() const;
};

void to_json(Json& json, const ServerLimits& limits);
void from_json(const Json& json, ServerLimits& limits);

}  // namespace fabperf
