#pragma once

#include <functional>
#include <string_view>

#include "common/fd.h"
#include "common/json_fwd.h"

namespace fabperf {

/// The two workers' talk outside the data path: addresses, barriers and final counts. The loops never touch it.
class Conversation {
 public:
  /// Sleeps until the descriptor may be readable, and throws if the run fails meanwhile.
  using Wait = std::function<void(int fd)>;

  virtual ~Conversation() = default;

  /// Gives the peer `own` and returns what it gave under the same topic, so it is also a barrier. The client speaks
  /// first, which leaves the server silent and asleep while the client measures.
  [[nodiscard]] virtual Json exchange(std::string_view topic, const Json& own, const Wait& wait) = 0;

  /// Tells the user's end something for the result: see docs/protocol.md.
  virtual void report(const Json& news) = 0;

  /// Returns once no other run of this server is using the NIC.
  virtual void await_turn(const std::string& /*nic*/, const Wait& /*wait*/) {}

  /// Where no supervisor watches the peer: what to wake up for between exchanges, and the check that then throws if
  /// the peer has gone.
  [[nodiscard]] virtual pollfd lookout() const { return readable(-1); }
  virtual void check_peer() {}
};

}  // namespace fabperf
