#include "bench/mesh/root_channel.h"

#include "bench/mesh/agent.h"
#include "common/signals.h"
#include "common/socket.h"

namespace fabperf::mesh {

RootChannel::RootChannel(Relay* relay, Duration timeout) : relay_(relay) {
  auto [ours, theirs] = socket_pair();
  own_.emplace(std::move(ours));
  agent_ = std::jthread([conductor = Channel(std::move(theirs)), timeout]() mutable {
    try {
      run_agent(conductor, timeout);
    } catch (...) {
      conductor.send({{"failed", current_problem()}});
    }
  });
}

void RootChannel::send(std::uint32_t rank, Json message) {
  message["to"] = rank;
  (rank == 0 ? *own_ : relay_->channel()).send(message);
}

std::optional<Json> RootChannel::receive(Deadline deadline) {
  while (!signals::stop_requested()) {
    if (auto message = own_->receive()) {
      if (message->contains("failed")) {
        throw Error(message->at("failed").get<Problem>());
      }
      (*message)["from"] = 0;
      return message;
    }
    if (auto message = relay_ == nullptr ? std::nullopt : relay_->channel().receive()) {
      return message;
    }
    if (relay_ != nullptr && relay_->channel().closed()) {
      throw peer_error("rank_lost", "MPI has ended, most likely because a rank died",
                       "the launcher's output may say which");
    }
    if (Steady::now() >= deadline) {
      break;
    }
    std::array fds{own_->interest(), relay_ == nullptr ? readable(-1) : relay_->channel().interest(),
                   readable(signals::stop_fd())};
    wait_for(fds, deadline);
  }
  return std::nullopt;
}

void RootChannel::dismiss(bool whole, Exit exit) {
  for (std::uint32_t rank = 0; rank < ranks(); ++rank) {
    send(rank, {{"type", "end"}});
  }
  agent_.join();
  if (relay_ != nullptr) {
    relay_->leave(whole ? std::nullopt : std::optional(exit == Exit::ok ? Exit::peer : exit));
  }
}

}  // namespace fabperf::mesh
