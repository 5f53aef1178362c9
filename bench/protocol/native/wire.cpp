#include "bench/protocol/native/wire.h"

#include <fmt/format.h>

#include "common/json.h"
#include "common/signals.h"

namespace fabperf {

Json await_message(Channel& channel, Duration patience, const std::string& peer) {
  const Deadline deadline = Steady::now() + patience;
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
      throw peer_error("peer_silent", fmt::format("{} did not answer within {}", peer, format_duration(patience)),
                       "it is frozen, or it is not fabperf");
    }
    std::array fds{channel.interest(), readable(signals::stop_fd())};
    wait_for(fds, deadline);
  }
}

void turn_away(Channel& peer, const Problem& problem) {
  peer.send({{"type", "finished"}, {"problem", problem}});
  const Deadline deadline = Steady::now() + std::chrono::seconds(1);
  try {
    while (!peer.closed() && Steady::now() < deadline) {
      std::array input{peer.interest()};
      wait_for(input, deadline);
      static_cast<void>(peer.receive());
    }
  } catch (const Error&) {
    // It is being turned away already.
  }
}

}  // namespace fabperf
