#pragma once

#include <vector>

#include "bench/protocol/assignment.h"
#include "bench/protocol/conversation.h"
#include "bench/protocol/shared_status.h"
#include "bench/worker/backends.h"

namespace fabperf {

/// One end of one repetition, from opening the device to releasing it. Success, an error, a dead peer and a stop
/// request all leave by the same path. Everything, failure included, is told through `conversation.report`.
void run_session(const Assignment& assignment, const std::vector<Backend>& available, Conversation& conversation,
                 const SharedStatus& board);

}  // namespace fabperf
