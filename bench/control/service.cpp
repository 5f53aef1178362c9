#include "bench/control/service.h"

#include <fcntl.h>

#include "bench/control/supervisor.h"
#include "common/host.h"
#include "common/process.h"
#include "common/socket.h"

namespace fabperf {
namespace {

using namespace std::chrono_literals;

/// Also applies --max-duration to runs whose plan does not give their length.
class TimedForwarder final : public Forwarder {
 public:
  TimedForwarder(Channel& client, const std::optional<ServerLimits>& limits)
      : Forwarder(Side::server, client), limits_(limits) {}

  void on_tick(const SharedStatus& status) override {
    const Deadline now = Steady::now();
    if (const Deadline before = std::exchange(last_tick_, now); status.step_kind() != StepKind::queued) {
      used_ += now - before;
    }
    if (limits_ && used_ > std::chrono::seconds(limits_->run_seconds)) {
      throw limits_->too_long();
    }
  }

 private:
  const std::optional<ServerLimits>& limits_;
  Deadline last_tick_ = Steady::now();
  Duration used_{};
};

void apply_limits(const ServerLimits& limits, RunSpec& spec) {
  limits.check(spec.plan);
  spec.memory_limit = limits.memory_bytes;
  spec.takes_turns = !limits.concurrent && !spec.plan.concurrent;
  // A frozen client must not hold a NIC for longer than a working one may.
  spec.plan.timeout = std::min(spec.plan.timeout, std::max<Duration>(std::chrono::seconds(limits.run_seconds), 10s));
}

}  // namespace

std::optional<Problem> serve_client(Channel& client, const ServiceSettings& settings) {
  native::send(client, native::Ready{describe_host(), settings.once});
  TimedForwarder forwarder(client, settings.limits);
  Duration timeout = grace(10s);
  try {
    for (bool first = true;;) {
      const auto request = native::await<native::ClientRequest>(client, timeout, "the client");
      if (std::holds_alternative<native::Bye>(request)) {
        return std::nullopt;
      }
      if (std::holds_alternative<native::Examine>(request)) {
        native::send(client, native::Examined{settings.examine_host()});
        continue;
      }
      const auto& run = std::get<native::Run>(request);
      RunSpec spec{run.plan, Side::server, run.run_id, local_address(client.fd())};
      if (settings.limits) {
        apply_limits(*settings.limits, spec);
      }
      timeout = std::max(timeout, spec.plan.timeout);
      if (std::exchange(first, false) && settings.on_first_plan) {
        settings.on_first_plan(spec.plan);
      }
      Fd server(spec.takes_turns ? fcntl(settings.server_fd, F_DUPFD_CLOEXEC, 0) : -1);
      if (auto problem = supervise(spec, &client, forwarder, std::move(server))) {
        return problem;
      }
    }
  } catch (...) {
    Problem problem = current_problem();
    problem.side = "server";
    native::refuse_run(client, problem);
    return problem;
  }
}

}  // namespace fabperf
