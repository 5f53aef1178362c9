#pragma once

#include "bench/worker/session.h"

namespace fabperf {

/// A session of `fabperf setup`: it connects and parts again and again, and times the client's part in that.
void time_set_up(const Assignment& assignment, const std::vector<Backend>& available, Conversation& conversation,
                 const SharedStatus& board);

}  // namespace fabperf
