#pragma once

#include "tools/drop_ins/program.h"

namespace fabperf::drop_ins {

/// Finds the peer, runs the program's job with it, and saves the result. Throws for any failure.
[[nodiscard]] View run_job(Program& program, const std::vector<std::string>& command);

}  // namespace fabperf::drop_ins
