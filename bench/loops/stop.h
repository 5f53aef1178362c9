#pragma once

#include <cstdint>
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

}  // namespace fabperf
