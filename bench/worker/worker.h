#pragma once

namespace fabperf {

/// The word on the command line that makes this program a worker.
inline constexpr const char* worker_command = "internal-worker";

/// The body of a worker process. Its supervisor passes it a channel and the board.
void run_worker();

}  // namespace fabperf
