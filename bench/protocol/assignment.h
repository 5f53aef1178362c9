#pragma once

#include <optional>
#include <string>

#include "bench/plan/plan.h"
#include "transports/endpoint.h"

namespace fabperf {

/// perftest's flags that change what it says to its peer.
struct PerftestManners {
  bool gigabits = false;
  bool shows_peak = true;
  bool prefers_ipv6 = false;
};

/// One end of one repetition.
struct Assignment {
  Plan plan;
  Side side = Side::client;
  std::string run_id;
  std::optional<Address> control_address;  ///< This end's; empty when both ends are local.

  PerftestManners manners;
  bool takes_turns = false;  ///< It asks its server before it uses a NIC.
  std::uint64_t most_memory = std::numeric_limits<std::uint64_t>::max();
  std::vector<std::string> environment;  ///< NAME=VALUE for the worker. It never comes from a peer.

  [[nodiscard]] Side role() const { return plan.role_of(side); }
  [[nodiscard]] Request request() const;
};

[[nodiscard]] std::string new_run_id();

[[nodiscard]] Json assignment_to_json(const Assignment& assignment);
[[nodiscard]] Assignment assignment_from_json(const Json& json);

/// A run's id becomes part of file names, so one from a peer must be exactly what new_run_id gives.
[[nodiscard]] std::string checked_run_id(const Json& json);

}  // namespace fabperf
