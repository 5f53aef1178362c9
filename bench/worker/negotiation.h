#pragma once

#include "bench/worker/backends.h"
#include "bench/worker/monitor.h"
#include "bench/worker/placement.h"

// What the two ends agree on before they create any queue.

namespace fabperf {

/// The client chooses the backend, and the server follows.
[[nodiscard]] Route negotiate_route(const WorkerContext& worker, Monitor& monitor,
                                    const std::vector<Backend>& available);

/// Returns once no other run of this server is using the NIC.
void await_turn(const WorkerContext& worker, Monitor& monitor, const Location& location);

/// Selects the endpoint's path and the CPUs, and fills `info` from `peer_label` to `shape`.
void negotiate_queues(const WorkerContext& worker, Monitor& monitor, Endpoint& endpoint, Placement& placement,
                      ConnectionInfo& info);

}  // namespace fabperf
