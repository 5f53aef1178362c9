#pragma once

#include <functional>
#include <optional>

#include "bench/control/server_limits.h"
#include "transports/host/checks.h"

namespace fabperf {

// The arguments that make this program the server process for one client.
inline constexpr const char* local_service_command = "internal-local-end";
inline constexpr const char* admitted_service_command = "internal-client-end";

struct ServiceSettings {
  Findings (*examine_host)();          ///< Answers `fabperf doctor HOST`.
  std::optional<ServerLimits> limits;  ///< Empty for the other end of a local run.
  bool once = false;                   ///< The server exits after this client.
  int server_fd = -1;                  ///< Where a worker asks for its turn.
  std::function<void(const Plan&)> on_first_plan;
};

/// Runs the server's end of each repetition that an admitted client asks for, and returns what went wrong, if anything.
[[nodiscard]] std::optional<Problem> serve_client(Channel& client, const ServiceSettings& settings);

}  // namespace fabperf
