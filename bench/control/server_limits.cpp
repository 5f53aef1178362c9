#include "bench/control/server_limits.h"

#include <fmt/format.h>

#include "common/clock.h"
#include "common/json.h"

namespace fabperf {

void ServerLimits::check(const Plan& plan) const {
  const auto require = [](std::uint64_t asked, std::uint64_t most, const char* what, const char* flag) {
    if (asked > most) {
      throw machine_error("server_limit",
                          fmt::format("this run needs {} {}, and the server allows {}", asked, what, most),
                          fmt::format("lower --{0}, or start the server with a higher --max-{0}", flag));
    }
  };
  require(plan.threads, threads, "threads", "threads");
  require(plan.queue_pairs.value_or(1), queue_pairs, "queue pairs", "qps");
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

void to_json(Json& json, const ServerLimits& limits) {
  json = {{"message_bytes", limits.message_bytes},
          {"nesting", limits.nesting},
          {"memory_bytes", limits.memory_bytes},
          {"queue_pairs", limits.queue_pairs},
          {"threads", limits.threads},
          {"run_seconds", limits.run_seconds},
          {"clients", limits.clients},
          {"concurrent", limits.concurrent},
          {"silent", limits.silent}};
}

void from_json(const Json& json, ServerLimits& limits) {
  json.at("message_bytes").get_to(limits.message_bytes);
  json.at("nesting").get_to(limits.nesting);
  json.at("memory_bytes").get_to(limits.memory_bytes);
  json.at("queue_pairs").get_to(limits.queue_pairs);
  json.at("threads").get_to(limits.threads);
  json.at("run_seconds").get_to(limits.run_seconds);
  json.at("clients").get_to(limits.clients);
  json.at("concurrent").get_to(limits.concurrent);
  json.at("silent").get_to(limits.silent);
}

}  // namespace fabperf
