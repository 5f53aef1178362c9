#pragma once

#include "common/error.h"

namespace fabperf::signals {

/// Turns SIGINT, SIGTERM and SIGHUP into a stop request. A second one ends the process at once if it comes more
/// than half a second after the first; `timeout` often delivers two together.
void catch_stop_requests();

/// Readable once a stop has been requested, or -1 if requests are not being caught.
[[nodiscard]] int stop_fd();

[[nodiscard]] bool stop_requested();

/// Names the signal that asked for the stop, and carries its exit code.
[[nodiscard]] Error interruption();

/// On a crash, calls `report` from the signal handler with the library that faulted. The process then dies as usual.
void on_crash(void (*report)(const char* library));

}  // namespace fabperf::signals
