#pragma once

// When the NIC works: inside a poll, on its own thread, or when a doorbell is rung.
//
// Its entry points, and only they, are named nic_entry_*, so that callgrind can leave them out. None calls another.

#include "tests/emulated/process.h"

namespace emulated {

/// For a poll of `queue`: serves the queue pairs that complete to it.
void nic_entry_poll(LocalCq& queue);

/// For a doorbell that the vendor's code has seen being rung: serves every queue pair of the process.
void serve_doorbells();

/// Serves one queue pair now. The caller holds its lock.
void serve(LocalQp& queue_pair);

/// The caller holds the process's mutex.
void start_nic_thread();

}  // namespace emulated
