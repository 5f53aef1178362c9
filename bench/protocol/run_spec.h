#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "bench/plan/plan.h"
#include "transports/endpoint.h"

namespace fabperf {

/// A drop-in's flags that change what a dialect sends to the peer.
struct DialectOptions {
  bool gigabits = false;
  bool shows_peak = true;
  bool prefers_ipv6 = false;
};

/// What a worker is started with: one end of one repetition.
struct RunSpec {
  Plan plan;
  Side side = Side::client;
  std::string run_id;
  std::optional<Address> control_address;  ///< This end's; empty when both ends are local.

  std::string dialect = "native";  ///< A name in dialect.h.
  DialectOptions dialect_options;
  bool takes_turns = false;  ///< The worker asks its server before it uses a NIC.
  std::uint64_t memory_limit = std::numeric_limits<std::uint64_t>::max();
  std::vector<std::string> environment;  ///< NAME=VALUE for the worker. It never comes from a peer.

  /// `side` is what the user calls this end. With --reverse, its role is that of the other side.
  [[nodiscard]] Side role() const { return plan.role_of(side); }
  [[nodiscard]] Request request() const;
};

[[nodiscard]] std::string new_run_id();

/// A run's id becomes part of file names, so one from a peer must have exactly the form that new_run_id gives.
[[nodiscard]] std::string checked_run_id(std::string id);

}  // namespace fabperf
