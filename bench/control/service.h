#pragma once

#include <functional>
#include <optional>

#include "bench/control/server_limits.h"
#include "bench/plan/plan.h"
#include "common/channel.h"
#include "common/error.h"

namespace fabperf {

// The words on the command line that make this program one client's server end.
inline constexpr const char* local_service_command = "internal-local-end";
inline constexpr const char* admitted_service_command = "internal-client-end";

/// What `fabperf serve` holds a client to. A local other end has none of it.
struct Terms {
  ServerLimits limits;
  int turnstile = -1;
  bool once = false;  ///< The server exits after this client.
};

/// Runs the server's end of each repetition that an admitted client asks for, and returns what went wrong, if anything.
[[nodiscard]] std::optional<Problem> serve_client(Channel& client, const std::optional<Terms>& terms,
                                                  const std::function<void(const Plan&)>& on_first_plan);

}  // namespace fabperf
