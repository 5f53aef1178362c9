#pragma once

#include <vector>

#include "bench/backends.h"
#include "bench/board.h"
#include "bench/worker/assignment.h"
#include "bench/worker/conversation.h"

namespace fabperf {

/// One end of one repetition, from opening the device to releasing it. Success, an error, a dead peer and a stop
/// request all leave by the same path. Everything, failure included, is told through `conversation.report`.
void run_session(const Assignment& assignment, const std::vector<Backend>& available, Conversation& conversation,
                 const Board& board);

}  // namespace fabperf
