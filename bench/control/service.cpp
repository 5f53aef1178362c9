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

}  // namespace

std::optional<Problem> serve_client(Channel& client, const std::function<void(const Plan&)>& on_first_plan) {
  client.send({{"type", "ready"}, {"machine", describe_host()}});
  Forwarder forwarder(Side::server, client);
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
