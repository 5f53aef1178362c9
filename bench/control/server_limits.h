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
  bool silent = false;      ///< It logs nothing, because its clients report for both ends.

  /// Throws if the plan exceeds a limit. Memory, and the length of an --iters run, are checked during the run.
  void check(const Plan& plan) const;
  [[nodiscard]] Error too_long() const;
};

// A server's first message to the process that it starts for a client: its limits, and whether it has --once.
void send_limits(Channel& service, const ServerLimits& limits, bool once);
[[nodiscard]] std::pair<ServerLimits, bool> receive_limits(Channel& server);

}  // namespace fabperf
