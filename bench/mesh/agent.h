#pragma once

#include "common/channel.h"

namespace fabperf::mesh {

/// One rank's part: it serves the other ranks' flows, and runs its own as `conductor` says, until it is told to end.
/// `timeout` is the plan's.
void run_agent(Channel& conductor, Duration timeout);

}  // namespace fabperf::mesh
