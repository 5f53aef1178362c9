#pragma once

#include <memory>

#include "bench/board.h"
#include "bench/worker/assignment.h"
#include "bench/worker/conversation.h"

namespace fabperf::stock {

/// The conversation for a plan whose peer is a stock program. Reports go on through `supervisor`.
[[nodiscard]] std::unique_ptr<Conversation> converse(const Assignment& assignment, Fd socket, const Board& board,
                                                     Conversation& supervisor);

}  // namespace fabperf::stock
