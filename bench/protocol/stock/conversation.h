#pragma once

#include <memory>

#include "bench/protocol/assignment.h"
#include "bench/protocol/conversation.h"
#include "bench/protocol/shared_status.h"

namespace fabperf::stock {

/// The conversation for a plan whose peer is a stock program. Reports go on through `supervisor`.
[[nodiscard]] std::unique_ptr<Conversation> converse(const Assignment& assignment, Fd socket, const SharedStatus& board,
                                                     Conversation& supervisor);

}  // namespace fabperf::stock
