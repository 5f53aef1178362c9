#include "bench/control/server_limits.h"

#include <fmt/format.h>

#include "bench/plan/tuning.h"
#include "common/clock.h"
#include "common/json.h"

namespace fabperf {

void ServerLimits::check(const Plan& plan) const {
  const auto require = [](std::uint64_t asked, std::uint64_t limit, const char* what, const char* flag) {
    if (asked > limit) {
      throw machine_error("server_limit",
                          fmt::format("this run needs {} {}, and the server allows {}", asked, what, limit),
                          fmt::format("lower --{0}, or start the server with a higher --max-{0}", flag));
    }
  };
  require(plan.threads, threads, "threads", "threads");
  require(plan.auto_queue_pairs ? auto_queue_pairs(plan) : plan.queue_pairs.value_or(1), queue_pairs, "queue pairs",
          "qps");
  if (plan.test == Test::setup) {
    return;
  }
  const double each_s = to_seconds(plan.warmup + plan.duration.value_or(Duration(0)) + plan.cooldown);
  if (each_s * static_cast<double>(plan.sizes.size()) * plan.repeat > static_cast<double>(run_seconds)) {
    throw too_long();
  }
}

Error ServerLimits::too_long() const {
  return machine_error(
      "server_limit",
      "this run takes longer than the server allows, which is " + format_duration(std::chrono::seconds(run_seconds)),
      "lower --duration, --iters or --repeat, or start the server with a higher --max-duration");
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ServerLimits, message_bytes, nesting, memory_bytes, queue_pairs, threads,
                                   run_seconds, clients, concurrent, silent)

void send_limits(Channel& service, const ServerLimits& limits, bool once) {
  service.send({{"limits", nlohmann::json(limits)}, {"once", once}});
}

std::pair<ServerLimits, bool> receive_limits(Channel& server) {
  const nlohmann::json message = server.receive().value_or(Json());
  return {message.at("limits").get<ServerLimits>(), message.at("once").get<bool>()};
}

}  // namespace fabperf
