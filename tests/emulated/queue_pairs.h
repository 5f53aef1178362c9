#pragma once

// The kernel's commands on queue pairs. Their caller holds the process's mutex.

#include "tests/emulated/command.h"
#include "tests/emulated/process.h"

namespace emulated {

void create_qp(Context& context, const Command& command);
void modify_qp(Context& context, const Command& command);
void query_qp(Context& context, const Command& command);
void destroy_qp(Context& context, const Command& command);

void remove_queue_pair(Context& context, std::uint32_t handle);

}  // namespace emulated
