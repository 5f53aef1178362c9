#include "bench/control/service.h"

#include "bench/control/protocol.h"
#include "bench/control/supervisor.h"
#include "bench/options.h"
#include "common/host.h"
#include "common/json.h"
#include "common/socket.h"

namespace fabperf {
namespace {

using namespace std::chrono_literals;

/// The client keeps the result, so all news goes to it.
class Forwarder final : public Listener {
 public:
  explicit Forwarder(Channel& client) : client_(client) {}

  void on_news(Side from, const Json& news) override {
    if (from == Side::server) {
      client_.send({{"type", "report"}, {"news", news}});
    }
  }

 private:
  Channel& client_;
};

/// Tells the client why it will get no run. Closing with its messages unread could discard ours, so they are drained.
void turn_away(Channel& client, const Problem& problem) {
  client.send({{"type", "finished"}, {"problem", problem}});
  const Deadline deadline = Steady::now() + 1s;
  try {
    while (!client.closed() && Steady::now() < deadline) {
      std::array input{client.interest()};
      wait_for(input, deadline);
      static_cast<void>(client.receive());
    }
  } catch (const Error&) {
    // It is being turned away already.
  }
}

}  // namespace

std::optional<Problem> serve_client(Channel& client, const std::function<void(const Plan&)>& on_first_plan) {
  client.send({{"type", "ready"}, {"machine", describe_host()}});
  Forwarder forwarder(client);
  Duration patience = 10s;
  try {
    for (bool first = true;; first = false) {
      const Json message = await_message(client, patience, "the client");
      if (message.at("type") == "bye") {
        return std::nullopt;
      }
      const Assignment assignment{plan_from_json(message.at("plan")), Side::server,
                                  checked_run_id(message.at("run_id")), local_address(client.fd())};
      patience = std::max<Duration>(10s, assignment.plan.timeout);
      if (first) {
        on_first_plan(assignment.plan);
      }
      if (auto problem = supervise(assignment, client, forwarder)) {
        return problem;
      }
    }
  } catch (...) {
    Problem problem = current_problem();
    problem.side = "server";
    turn_away(client, problem);
    return problem;
  }
}

}  // namespace fabperf
