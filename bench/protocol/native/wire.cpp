#include "bench/protocol/native/wire.h"

#include <fmt/format.h>

#include "common/json.h"
#include "common/signals.h"

namespace fabperf {

Json await_message(Channel& channel, Duration timeout, const std::string& peer) {
  const Deadline deadline = Steady::now() + timeout;
  while (true) {
    if (signals::stop_requested()) {
      throw signals::interruption();
    }
    if (auto message = channel.receive()) {
      return std::move(*message);
    }
    if (channel.closed()) {
      throw peer_error("peer_lost", peer + " closed the connection", "its own output may say why");
    }
    if (Steady::now() >= deadline) {
      throw peer_error("peer_silent", fmt::format("{} did not answer within {}", peer, format_duration(timeout)),
                       "it is frozen, or it is not fabperf");
    }
    std::array fds{channel.interest(), readable(signals::stop_fd())};
    wait_for(fds, deadline);
  }
}

}  // namespace fabperf
