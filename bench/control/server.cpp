#include "bench/control/server.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <csignal>
#include <list>

#include "bench/control/service.h"
#include "bench/protocol/native/wire.h"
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

struct Caller {
  Channel channel;
  std::string name;
  Deadline due;  ///< When it is dropped.
  std::string challenge;
  bool admitted = false;
};

/// The process that serves one admitted client.
struct Service {
  std::unique_ptr<Child> process;
  Channel line;  ///< Brings its requests for a turn, and closes when it ends.
  std::string name;
  std::string nic;
  std::uint64_t ticket = 0;
  std::optional<std::ptrdiff_t> told_ahead;
};

class Server {
 public:
  Server(const ServerSettings& settings, const std::function<void(const std::string&)>& log)
      : settings_(settings), log_(log) {}

  Exit run(const std::vector<Fd>& listeners) {
    while (!signals::stop_requested() && wait(listeners)) {
      for (const Fd& listener : listeners) {
        accept_one(listener);
      }
      hear_strangers();
      if (const auto exit = hear_services(); exit && settings_.once) {
        return *exit;
      }
      give_turns();
    }
    const Exit exit = signals::interruption().problem().exit;
    const Deadline deadline = Steady::now() + grace(1900ms);
    for (const Service& service : services_) {
      service.process->send_signal(exit == Exit::interrupted ? SIGINT : SIGTERM);
    }
    for (const Service& service : services_) {
      service.process->wait_until(deadline);
    }
    return exit;
  }

 private:
  /// Returns false if its owner has told it to stop.
  bool wait(const std::vector<Fd>& listeners) {
    std::vector<pollfd> fds{readable(settings_.stop_fd), readable(signals::stop_fd())};
    Deadline deadline = Deadline::max();
    for (const Fd& listener : listeners) {
      fds.push_back(readable(listener.get()));
    }
    for (const Caller& caller : strangers_) {
      fds.push_back(caller.channel.interest());
      deadline = std::min(deadline, caller.due);
    }
    for (const Service& service : services_) {
      fds.push_back(service.line.interest());
    }
    wait_for(fds, deadline);
    return fds.front().revents == 0;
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
        if (caller->admitted) {
          start_service(*caller);
        }
        keep = !caller->admitted && !caller->channel.closed() && Steady::now() < caller->due;
      } catch (...) {
        refuse(*caller, current_problem());
      }
      if (!keep) {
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

  void start_service(Caller& caller) {
    const std::uint64_t most = settings_.once ? 1 : settings_.limits.clients;
    if (services_.size() >= most) {
      throw peer_error(
          "server_busy",
          fmt::format("the server already has {} client{}, which is its limit", most, most == 1 ? "" : "s"),
          "try again later, or start it with a higher --max-clients and without --once");
    }
    auto [ours, theirs] = socket_pair();
    Channel line(std::move(ours));
    line.send({{"limits", settings_.limits}, {"once", settings_.once}});
    auto process = std::make_unique<Child>(std::vector<std::string>{admitted_service_command},
                                           std::vector{caller.channel.fd(), theirs.get()}, Child::Output::shared);
    services_.push_back({std::move(process), std::move(line), caller.name, "", 0});
  }

  /// Returns the exit code of a client's process, if one has ended.
  std::optional<Exit> hear_services() {
    std::optional<Exit> exit;
    for (auto next = services_.begin(); next != services_.end();) {
      const auto service = next++;
      if (const auto request = service->line.receive()) {
        // A client keeps its place from one repetition to the next, unless it moves to another NIC.
        if (const auto nic = request->at("wants").get<std::string>(); std::exchange(service->nic, nic) != nic) {
          service->ticket = ++tickets_;
        }
        service->told_ahead.reset();
      } else if (service->line.closed()) {
        exit = bury(*service);
        services_.erase(service);
      }
    }
    return exit;
  }

  Exit bury(const Service& service) const {
    const std::optional<int> status = service.process->wait_until(Steady::now() + grace(1s));
    if (status && WIFEXITED(*status)) {
      return static_cast<Exit>(WEXITSTATUS(*status));
    }
    log_(fmt::format("{}: the process that served it {}", service.name, status ? describe_status(*status) : "hung"));
    return Exit::peer;
  }

  void give_turns() {
    for (Service& service : services_) {
      const auto ahead = std::ranges::count_if(
          services_, [&](const Service& rival) { return rival.nic == service.nic && rival.ticket < service.ticket; });
      if (!service.nic.empty() && std::exchange(service.told_ahead, ahead) != ahead) {
        service.line.send({{"ahead", ahead}});
      }
    }
  }

  const ServerSettings& settings_;
  const std::function<void(const std::string&)>& log_;
  std::list<Caller> strangers_;
  std::list<Service> services_;
  std::uint64_t tickets_ = 0;
};

}  // namespace

Exit serve(const std::vector<Fd>& listeners, const ServerSettings& settings,
           const std::function<void(const std::string&)>& log) {
  return Server(settings, log).run(listeners);
}

}  // namespace fabperf
