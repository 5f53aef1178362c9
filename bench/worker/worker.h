#pragma once

namespace fabperf {

/// The argument that makes this program a worker.
inline constexpr const char* worker_command = "internal-worker";

/// The main function of a worker process, which WorkerProcess starts.
void run_worker();

}  // namespace fabperf
