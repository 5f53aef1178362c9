#include "bench/control/drop_in_listener.h"

#include <sys/socket.h>

#include <list>

#include "bench/worker/route.h"
#include "common/channel.h"
#include "common/json.h"
#include "common/process.h"
#include "common/signals.h"

namespace fabperf {
namespace {

void wait_or_stop(std::vector<pollfd> fds, Deadline deadline) {
  fds.push_back(readable(signals::stop_fd()));
  wait_for(fds, deadline);
  if (signals::stop_requested()) {
    throw signals::interruption();
  }
}

/// The process that listens on rdma_cm. If it cannot, as on iWARP where TCP has the port, it exits without an error.
class CmListener {
 public:
  explicit CmListener(int listener) {
    auto [ours, theirs] = socket_pair();
    channel_.emplace(std::move(ours));
    channel_->send({{"address", local_name(listener).host}, {"port", local_name(listener).port}});
    child_.emplace(std::vector<std::string>{cm_listener_command}, std::vector{theirs.get()}, Child::Output::to_stderr);
    theirs = Fd();
    wait_or_stop({interest()}, Steady::now() + std::chrono::seconds(10));
  }

  [[nodiscard]] pollfd interest() const { return channel_->interest(); }

  void check() {
    while (const auto message = channel_->receive()) {
      if (message->contains("rejected")) {
        throw peer_error("stock_peer",
                         "a stock client connected through rdma_cm, and with rdma_cm both ends must be fabperf",
                         "use fabperf there too, or leave rdma_cm out at both ends");
      }
    }
  }

 private:
  std::optional<Channel> channel_;
  std::optional<Child> child_;
};

/// The backend first calls `check` once it is listening.
class ReadinessMonitor final : public SetupMonitor {
 public:
  explicit ReadinessMonitor(Channel& parent) : parent_(parent) {}
  void step(std::string_view /*doing*/) override {}
  void check() override {
    if (!std::exchange(has_reported_, true)) {
      parent_.send({{"listening", true}});
    }
  }

 private:
  Channel& parent_;
  bool has_reported_ = false;
};

}  // namespace

Fd await_client(const std::string& bind, std::uint16_t port, bool watches_rdma_cm,
                const std::function<void()>& on_listening) {
  constexpr std::size_t max_idle = 64;
  const std::vector<Fd> listeners = listen_on(bind, port);
  std::optional<CmListener> cm_listener;
  if (watches_rdma_cm) {
    cm_listener.emplace(listeners.front().get());
  }
  on_listening();
  std::list<Fd> idle;
  while (true) {
    std::vector<pollfd> fds{cm_listener ? cm_listener->interest() : readable(-1)};
    for (const Fd& listener : listeners) {
      fds.push_back(readable(listener.get()));
      if (Fd client = accept_from(listener)) {
        idle.push_back(std::move(client));
      }
    }
    for (auto client = idle.begin(); client != idle.end();) {
      char first = 0;
      const ssize_t got = recv(client->get(), &first, 1, MSG_PEEK);
      if (got > 0) {
        return std::move(*client);
      }
      if (got == 0 || errno != EAGAIN || idle.size() > max_idle) {
        client = idle.erase(client);
      } else {
        fds.push_back(readable(client++->get()));
      }
    }
    wait_or_stop(fds, Deadline::max());
    if (cm_listener) {
      cm_listener->check();
    }
  }
}

void run_cm_listener() {
  die_with_parent();
  Channel parent(inherited_fd(0));
  try {
    const Json request = parent.receive().value_or(Json());
    ReadinessMonitor monitor(parent);
    find_backend(backends(), "rdmacm")
        .turn_away_caller(Address::parse(request.at("address").get<std::string>()).value_or(Address{}),
                          request.at("port").get<std::uint16_t>(), monitor);
    parent.send({{"rejected", true}});
  } catch (const Error&) {
    // If rdma_cm itself is broken, the run will say so.
  }
}

}  // namespace fabperf
