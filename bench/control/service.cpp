#include "bench/control/service.h"

#include <fcntl.h>

#include "bench/control/supervisor.h"
#include "bench/doctor/host_check.h"
#include "bench/plan/options.h"
#include "bench/protocol/native/wire.h"
#include "common/host.h"
#include "common/json.h"
#include "common/process.h"
#include "common/socket.h"

namespace fabperf {
namespace {

using namespace std::chrono_literals;

/// Also ends a run whose length only the clock shows.
class TimedForwarder final : public Forwarder {
 public:
  TimedForwarder(Channel& client, const std::optional<Terms>& terms) : Forwarder(Side::server, client), terms_(terms) {}

  void on_tick(const SharedStatus& board) override {
    const Deadline now = Steady::now();
    // Time in the queue is not the client's doing.
    if (const Deadline before = std::exchange(last_tick_, now); !board.step().starts_with(queueing_step)) {
      used_ += now - before;
    }
    if (terms_ && used_ > std::chrono::seconds(terms_->limits.run_seconds)) {
      throw terms_->limits.too_long();
    }
  }

 private:
  const std::optional<Terms>& terms_;
  Deadline last_tick_ = Steady::now();
  Duration used_{};
};

}  // namespace

std::optional<Problem> serve_client(Channel& client, const std::optional<Terms>& terms,
                                    const std::function<void(const Plan&)>& on_first_plan) {
  client.send({{"type", "ready"}, {"machine", describe_host()}, {"once", terms && terms->once}});
  TimedForwarder forwarder(client, terms);
  Duration patience = grace(10s);
  try {
    for (bool first = true;;) {
      const Json message = await_message(client, patience, "the client");
      if (message.at("type") == "bye") {
        return std::nullopt;
      }
      if (message.at("type") == "examine") {
        client.send({{"type", "examined"}, {"findings", examine_host()}});
        continue;
      }
      Assignment assignment{plan_from_json(message.at("plan")), Side::server, checked_run_id(message.at("run_id")),
                            local_address(client.fd())};
      if (terms) {
        terms->limits.check(assignment.plan);
        assignment.most_memory = terms->limits.memory_bytes;
        assignment.takes_turns = !terms->limits.concurrent && !assignment.plan.concurrent;
        // A frozen client must not hold a NIC for longer than a working one may.
        assignment.plan.timeout = std::min<Duration>(
            assignment.plan.timeout, std::max<Duration>(std::chrono::seconds(terms->limits.run_seconds), 10s));
      }
      patience = std::max(patience, assignment.plan.timeout);
      if (std::exchange(first, false)) {
        on_first_plan(assignment.plan);
      }
      if (auto problem = supervise(assignment, client, forwarder,
                                   Fd(assignment.takes_turns ? fcntl(terms->turnstile, F_DUPFD_CLOEXEC, 0) : -1))) {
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
