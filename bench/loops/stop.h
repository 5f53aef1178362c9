#pragma once

#include <atomic>
#include <exception>

namespace fabperf {

/// The supervisor's request to its worker.
enum class Stop : std::uint8_t {
  no,
  finish,   ///< Post no more, but drain the queues and exchange the final counts.
  abandon,  ///< The peer may be gone: leave now.
};

/// Thrown to unwind a worker's thread after Stop::abandon. The supervisor knows the cause.
struct Abandoned : std::exception {};

/// Two words in the memory that a worker shares with its supervisor.
struct StopToken {
  const std::atomic<Stop>* stop;
  std::atomic<std::uint64_t>* progress;

  /// Publishes the progress so far, and returns whether to stop posting.
  [[nodiscard]] bool report_and_check_stop(std::uint64_t messages) const {
    progress->store(messages, std::memory_order_relaxed);
    const Stop request = stop->load(std::memory_order_relaxed);
    return request == Stop::abandon ? throw Abandoned() : request != Stop::no;
  }
};

}  // namespace fabperf
