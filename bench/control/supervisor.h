#pragma once

#include "bench/control/listener.h"

namespace fabperf {

/// Runs one end of one repetition in a new worker process, and returns what went wrong at either end, if anything.
///
/// A provider can crash, or spin for ever inside a call, where no deadline in the loop can reach it. So this process
/// opens no device: it handles the signals and the deadlines, relays the workers' messages, and kills a worker that
/// does not exit. It returns within two seconds of a stop request or a failure.
///
/// `peer` leads to the other end's supervisor, and is null if that end has none. `socket` is for the worker's dialect:
/// it leads to such a peer, or to the server that gives out turns.
[[nodiscard]] std::optional<Problem> supervise(const RunSpec& spec, Channel* peer, Listener& listener,
                                               Fd socket = Fd());

}  // namespace fabperf
