#pragma once

#include "bench/worker/lane_job.h"

namespace fabperf {

/// Takes a loop through the phases of one case, on the calling thread.
void run_case(Loop& loop, LaneJob& job);

}  // namespace fabperf
