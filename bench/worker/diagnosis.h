#pragma once

#include "bench/worker/context.h"

namespace fabperf {

/// Adds what this end knows about the cause: the two endpoints, a fault of the host, or a limit.
[[nodiscard]] Problem add_likely_cause(Problem problem, const RunSpec& spec, const ConnectionInfo& info);

/// Warns where what is posted is not what was asked for. It comes first, because a device may refuse that.
void warn_about_plan(const WorkerContext& worker);

/// Warns where the figures will not mean what the user may expect.
void warn_about_path(const WorkerContext& worker, const ConnectionInfo& info, const Endpoint& endpoint);

}  // namespace fabperf
