#pragma once

// Completion events and asynchronous events. Any process may make one due, and the owner's NIC thread reports it.

#include <cstdint>

#include "tests/emulated/process.h"

namespace emulated {

EventPipe open_event_pipe();

void raise_event(Object& object, ibv_event_type type);

/// Writes the due events of a context to its pipes. Returns whether there were any.
bool report_events(Context& context);

/// Each takes the unread events of an object out of a pipe, and returns how many the program has read. libibverbs
/// waits until that many are acknowledged.
std::uint32_t withdraw_async_events(const Context& context, const Object& object);
std::uint32_t withdraw_completion_events(const LocalCq& queue);

}  // namespace emulated
