#pragma once

// Lets the NIC work inside ibv_poll_cq and ibv_start_poll, by wrapping the driver's function pointers. The driver's own
// functions still do all their work. In strict mode, a post that the driver refuses is recorded as a broken rule.

#include "tests/emulated/process.h"

namespace emulated {

/// Call this while the driver is creating the CQ. Its user handle is then the address of its ibv_cq.
void install_poll_hooks(LocalCq& queue);

/// Call this later, because libefa fills in ibv_cq_ex::start_poll only after the command.
void hook_start_poll(LocalCq& queue);

}  // namespace emulated
