#pragma once

#include "transports/operation.h"

namespace fabperf {

/// One case. A lane gets it before the clock starts, and builds its work requests from it.
struct Work {
  Op op = Op::write;
  std::uint64_t size = 0;
  std::uint32_t batch = 1;          ///< The most requests in one post.
  std::uint32_t signal_every = 1;   ///< 0: nothing completes locally; see Traits::silent_inline.
  std::uint32_t receive_batch = 1;  ///< The most receives in one refill.
  std::uint64_t receive_size = 0;   ///< Receives outlive a case, so each has room for the run's largest message.
  std::uint64_t stride = 0;         ///< Requests cycle through `steps` offsets this far apart, unless `aim` is called.
  std::uint32_t steps = 1;
  bool inlined = false;
  bool verified = false;  ///< The caller relies on which messages completed, not only on how many.
  bool numbered = false;  ///< Each message carries its WrAddress::operand, which the peer finds in its RecvInfo.
};

/// The requests of one post, and which of them are signalled.
struct Burst {
  std::uint32_t count = 0;
  std::uint32_t first_signal = 0;  ///< An index, or anything past the end for none.
  std::uint32_t signal_every = 1;
  std::uint32_t unsignalled = 0;  ///< Earlier requests that the next completion also stands for.
  bool closes = false;            ///< The last request is signalled in any case.

  /// Calls `visit(index, requests that its completion stands for)` for each signalled request.
  void for_each_signal(auto visit) const {
    std::uint32_t covered = 0U - unsignalled;  // It wraps, so the first completion also covers earlier requests.
    for (std::uint32_t index = first_signal; index < count; index += signal_every) {
      visit(index, index + 1 - covered);
      covered = index + 1;
    }
    if (closes && covered != count) {
      visit(count - 1, count - covered);
    }
  }

  // None signalled, and only the last. For these two, the compiler removes the loop above.
  [[nodiscard]] static Burst quiet(std::uint32_t count) { return {count, count}; }
  [[nodiscard]] static Burst self_contained(std::uint32_t count) { return {count, count, 1, 0, true}; }
};

}  // namespace fabperf
