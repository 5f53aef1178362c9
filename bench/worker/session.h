#pragma once

#include "bench/worker/backends.h"
#include "bench/worker/context.h"

namespace fabperf {

/// One end of one repetition, from opening the device to releasing it. Success, an error, a dead peer and a stop
/// request all leave by the same path. Results and failures go to `worker.report`.
void run_session(const WorkerContext& worker, const std::vector<Backend>& available);

}  // namespace fabperf
