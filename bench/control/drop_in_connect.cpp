#include "bench/control/drop_in_connect.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include <list>

#include "bench/worker/route.h"
#include "common/channel.h"
#include "common/json.h"
#include "common/process.h"
#include "common/signals.h"

namespace fabperf::stock {
namespace {

void sleep_on(std::vector<pollfd> fds, Deadline deadline) {
  fds.push_back(readable(signals::stop_fd()));
  wait_for(fds, deadline);
  if (signals::stop_requested()) {
    throw signals::interruption();
  }
}

/// If it cannot listen, as on iWARP where the port is TCP's, it just ends.
class Lookout {
 public:
  explicit Lookout(int listener) {
    auto [ours, theirs] = socket_pair();
    channel_.emplace(std::move(ours));
    channel_->send({{"address", local_name(listener).host}, {"port", local_name(listener).port}});
    child_.emplace(std::vector<std::string>{lookout_command}, std::vector{theirs.get()}, Child::Output::to_stderr);
    theirs = Fd();
    sleep_on({interest()}, Steady::now() + std::chrono::seconds(10));
  }

  [[nodiscard]] pollfd interest() const { return channel_->interest(); }

  void check() {
    while (const auto news = channel_->receive()) {
      if (news->contains("called")) {
        throw peer_error("stock_peer",
                         "a stock client called through rdma_cm, and with rdma_cm both ends must be fabperf",
                         "use fabperf there too, or leave rdma_cm out at both ends");
      }
    }
  }

 private:
  std::optional<Channel> channel_;
  std::optional<Child> child_;
};

class ReadinessMonitor final : public SetupMonitor {
 public:
  explicit ReadinessMonitor(Channel& parent) : parent_(parent) {}
  void step(std::string_view /*doing*/) override {}
  void check() override {
    if (!std::exchange(has_told_, true)) {
      parent_.send({{"listening", true}});
    }
  }

 private:
  Channel& parent_;
  bool has_told_ = false;
};

}  // namespace

Fd await_client(const std::string& bind, std::uint16_t port, bool watches_rdma_cm,
                const std::function<void()>& on_listening) {
  constexpr std::size_t most_silent = 64;
  const std::vector<Fd> listeners = listen_on(bind, port);
  std::optional<Lookout> lookout;
  if (watches_rdma_cm) {
    lookout.emplace(listeners.front().get());
  }
  on_listening();
  std::list<Fd> silent;
  while (true) {
    std::vector<pollfd> fds{lookout ? lookout->interest() : readable(-1)};
    for (const Fd& listener : listeners) {
      fds.push_back(readable(listener.get()));
      if (Fd caller = accept_from(listener)) {
        silent.push_back(std::move(caller));
      }
    }
    for (auto caller = silent.begin(); caller != silent.end();) {
      char first = 0;
      const ssize_t got = recv(caller->get(), &first, 1, MSG_PEEK);
      if (got > 0) {
        return std::move(*caller);
      }
      if (got == 0 || errno != EAGAIN || silent.size() > most_silent) {
        caller = silent.erase(caller);
      } else {
        fds.push_back(readable(caller++->get()));
      }
    }
    sleep_on(fds, Deadline::max());
    if (lookout) {
      lookout->check();
    }
  }
}

Version trade_greetings(const Fd& socket, bool is_client, Duration patience) {
  const std::string own = own_greeting();
  const auto greet = [&] { static_cast<void>(send(socket.get(), own.data(), own.size(), MSG_NOSIGNAL)); };
  // Before it reads ours, ib_write_bw sleeps for a second.
  const Deadline deadline = Steady::now() + patience + std::chrono::seconds(1);
  if (is_client) {
    greet();
  }
  std::string heard(version_bytes, '\0');
  for (std::size_t count = 0; count < heard.size();) {
    sleep_on({readable(socket.get())}, deadline);
    const ssize_t got = recv(socket.get(), &heard[count], heard.size() - count, 0);
    if (got == 0 || (got < 0 && (errno != EAGAIN || Steady::now() >= deadline))) {
      throw peer_error(
          got < 0 && errno == EAGAIN ? "peer_silent" : "peer_lost", "the peer did not answer the greeting",
          "run the same program at both ends, with the same --transport; rdma_bw and rdma_lat need fabperf at both");
    }
    count += static_cast<std::size_t>(std::max<ssize_t>(got, 0));
  }
  Version version = read_greeting(heard);
  if (!is_client) {
    greet();
  }
  return version;
}

void run_lookout() {
  die_with_parent();
  Channel parent(inherited_fd(0));
  try {
    const Json orders = parent.receive().value_or(Json());
    ReadinessMonitor pulse(parent);
    find_backend(backends(), "rdmacm")
        .turn_away_caller(Address::parse(orders.at("address").get<std::string>()).value_or(Address{}),
                          orders.at("port").get<std::uint16_t>(), pulse);
    parent.send({{"called", true}});
  } catch (const Error&) {
    // If rdma_cm itself is broken, the run will say so.
  }
}

}  // namespace fabperf::stock
