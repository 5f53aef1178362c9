#include "bench/control/server.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <csignal>
#include <list>

#include "bench/control/protocol.h"
#include "bench/control/service.h"
#include "common/host.h"
#include "common/json.h"
#include "common/process.h"
#include "common/secrets.h"
#include "common/signals.h"
#include "common/socket.h"

namespace fabperf {
namespace {

using namespace std::chrono_literals;

// Until a caller has proved the token it costs one descriptor and a few bytes, for a short time.
constexpr std::size_t most_strangers = 256;
constexpr std::size_t largest_greeting = 1024;
constexpr Duration time_to_prove = 10s;
constexpr std::size_t most_waiting = 256;

struct Caller {
  Channel channel;
  std::string name;
  Deadline due;  ///< For a stranger, when it is dropped; in the queue, when it is next reassured.
  std::string challenge;
  bool admitted = false;
};

class Server {
 public:
  Server(const ServerSettings& settings, const std::function<void(const std::string&)>& log)
      : settings_(settings), log_(log) {}

  Exit run(const std::vector<Fd>& listeners) {
    while (!signals::stop_requested()) {
      wait(listeners);
      for (const Fd& listener : listeners) {
        accept_one(listener);
      }
      hear_strangers();
      if (const auto exit = reap(); exit && settings_.once) {
        return *exit;
      }
      tend_queue();
    }
    const Exit exit = signals::interruption().problem().exit;
    if (service_) {
      service_->send_signal(exit == Exit::interrupted ? SIGINT : SIGTERM);
      service_->wait_until(Steady::now() + 2s);
    }
    return exit;
  }

 private:
  void wait(const std::vector<Fd>& listeners) {
    std::vector<pollfd> fds{readable(signals::stop_fd()), readable(lifeline_.get())};
    Deadline deadline = Deadline::max();
    for (const Fd& listener : listeners) {
      fds.push_back(readable(listener.get()));
    }
    for (const std::list<Caller>* callers : {&strangers_, &queue_}) {
      for (const Caller& caller : *callers) {
        fds.push_back(caller.channel.interest());
        deadline = std::min(deadline, caller.due);
      }
    }
    wait_for(fds, deadline);
    service_has_ended_ = fds[1].revents != 0;
  }

  void accept_one(const Fd& listener) {
    Fd socket = accept_from(listener);
    const bool out_of_descriptors = !socket && errno == EMFILE;
    if (socket) {
      const std::string name = peer_name(socket.get()).text();
      strangers_.push_back({Channel(std::move(socket), largest_greeting), name, Steady::now() + time_to_prove, ""});
    }
    if (!strangers_.empty() && (strangers_.size() > most_strangers || out_of_descriptors)) {
      strangers_.pop_front();
    }
  }

  void hear_strangers() {
    for (auto next = strangers_.begin(); next != strangers_.end();) {
      const auto caller = next++;
      bool keep = false;
      try {
        if (const auto message = caller->channel.receive()) {
          greet(*caller, *message);
        }
        keep = !caller->channel.closed() && Steady::now() < caller->due;
      } catch (...) {
        refuse(*caller, current_problem());
      }
      if (keep && caller->admitted) {
        caller->due = Steady::now();
        queue_.splice(queue_.end(), strangers_, caller);
      } else if (!keep) {
        strangers_.erase(caller);
      }
    }
  }

  void greet(Caller& caller, const Json& message) const {
    if (!caller.challenge.empty()) {
      check_proof(caller, message.at("proof").get<std::string>());
    } else if (message.at("protocol") != protocol_version) {
      throw peer_error("protocol_version",
                       fmt::format("the client speaks protocol {}, and the server (fabperf {}) speaks {}",
                                   to_text(message.at("protocol")), own_version(), protocol_version),
                       "upgrade the older one");
    } else if (settings_.token) {
      caller.challenge = random_hex(32);
      caller.channel.send({{"type", "challenge"}, {"challenge", caller.challenge}});
      return;
    }
    if (queue_.size() >= most_waiting) {
      throw peer_error("server_busy", fmt::format("{} clients are already waiting", most_waiting), "try again later");
    }
    caller.admitted = true;
  }

  void check_proof(const Caller& caller, const std::string& proof) const {
    if (!settings_.token || !same_secret(proof, settings_.token->prove(caller.challenge))) {
      throw peer_error("auth_failed",
                       proof.empty() ? "the server asks for a token, and the client has none"
                                     : "the client's token is not the server's",
                       "copy the server's token (its first lines say where that is) to ~/.config/fabperf/token on the "
                       "client, or pass it with FABPERF_TOKEN or --token-file");
    }
  }

  void refuse(Caller& caller, Problem problem) const {
    problem.side = "server";
    caller.channel.send({{"type", "refused"}, {"problem", problem}});
    log_(fmt::format("{}: refused: {}", caller.name, problem.message));
  }

  /// The exit code of a client's process, once it has ended.
  std::optional<Exit> reap() {
    if (!service_ || !service_has_ended_) {
      return std::nullopt;
    }
    const std::optional<int> status = service_->wait_until(Steady::now() + 1s);
    service_.reset();
    lifeline_ = Fd();
    if (status && WIFEXITED(*status)) {
      return static_cast<Exit>(WEXITSTATUS(*status));
    }
    log_(fmt::format("{}: the process that served it {}", served_name_, status ? describe_status(*status) : "hung"));
    return Exit::peer;
  }

  void tend_queue() {
    queue_.remove_if([](Caller& caller) {
      try {
        // A waiting client has nothing to say, so anything but silence means that it has gone.
        return caller.channel.receive() || caller.channel.closed();
      } catch (const Error&) {
        return true;
      }
    });
    while (!service_ && !queue_.empty()) {
      try {
        start_service(queue_.front());
      } catch (...) {
        refuse(queue_.front(), current_problem());
      }
      queue_.pop_front();
    }
    for (Caller& caller : queue_) {
      if (Steady::now() >= caller.due) {
        caller.channel.send({{"type", "queued"}});
        caller.due = Steady::now() + 1s;
      }
    }
  }

  void start_service(Caller& caller) {
    auto [ours, theirs] = socket_pair();
    service_ = std::make_unique<Child>(std::vector<std::string>{admitted_service_command},
                                       std::vector{caller.channel.fd(), theirs.get()}, Child::Output::shared);
    lifeline_ = std::move(ours);
    served_name_ = caller.name;
  }

  const ServerSettings& settings_;
  const std::function<void(const std::string&)>& log_;
  std::list<Caller> strangers_;
  std::list<Caller> queue_;
  std::unique_ptr<Child> service_;
  Fd lifeline_;  ///< Readable once the service has ended.
  bool service_has_ended_ = false;
  std::string served_name_;
};

}  // namespace

Exit serve(const std::vector<Fd>& listeners, const ServerSettings& settings,
           const std::function<void(const std::string&)>& log) {
  return Server(settings, log).run(listeners);
}

}  // namespace fabperf
