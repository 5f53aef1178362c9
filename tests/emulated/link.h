#pragma once

// The link mode's wire, which all the queue pairs of a process share.

#include <cstdint>

namespace emulated {

double now_ns();

/// When a request of this size completes, if the NIC first sees it at `now`.
double schedule_on_link(double now, std::uint64_t bytes);

/// Does the link's one-time setup, so that the first request does not pay for it.
void prepare_link();

}  // namespace emulated
