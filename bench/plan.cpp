#include "bench/plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "bench/options.h"
#include "common/json.h"
#include "results/document.h"

namespace fabperf {
namespace {

void forbid(bool wrong, const std::string& message, const std::string& hint) {
  if (wrong) {
    throw usage_error(message, hint);
  }
}

void check_path(const Plan& plan) {
  const bool names_provider = !plan.provider.empty() || !plan.endpoint_type.empty();
  forbid(names_provider && plan.transport != "auto" && plan.transport != "libfabric",
         fmt::format("--provider and --endpoint belong to libfabric, not to --transport {}", plan.transport),
         "leave them out, or use --transport libfabric");
  const std::string flag = verbs_only_flag(plan);
  forbid(!flag.empty() && (names_provider || plan.transport == "libfabric"),
         flag + " cannot be applied through libfabric", "leave it out, or use --transport verbs");
}

void check_samples(const Plan& plan) {
  // They reach the client in one message.
  constexpr std::uint64_t most_samples = 500'000;
  forbid(plan.keeps_samples &&
             (plan.streams() || !plan.iterations || *plan.iterations * plan.queue_pairs.value_or(1) > most_samples),
         fmt::format("--samples is for a latency test with a count of at most {} round trips", most_samples),
         "leave it out, or give a lower --iters");
}

void check_queues(const Plan& plan) {
  forbid(plan.queue_pairs.value_or(plan.threads) < plan.threads,
         fmt::format("--threads {} needs at least as many queue pairs", plan.threads),
         "--qps is the total over all threads: raise it, or leave it out");
  forbid(fetches(plan.op) && plan.inline_bytes.value_or(0) != 0, fmt::format("a {} cannot be inline", name_of(plan.op)),
         "leave --inline out");
  forbid(plan.no_pin && !(plan.client.cpus.empty() && plan.server.cpus.empty()),
         "--no-pin and a list of CPUs contradict each other", "give only one of them");
  forbid(plan.receive_depth && !notifies(plan.op), fmt::format("a {} uses no receives", name_of(plan.op)),
         "leave --receive-depth out");
  forbid(plan.receive_depth && plan.verify, "--verify posts one receive for each of its slots",
         "leave --receive-depth out, and set --depth");
  forbid(plan.events && plan.echoes() && plan.op == Op::write,
         "a plain write raises no event where it lands, so --events has nothing to sleep on", "use --op write-imm");
  if (!plan.streams()) {
    forbid(plan.depth.value_or(1) != 1 || plan.batch.value_or(1) != 1,
           "lat keeps one message in flight on each thread, so --depth and --batch can only be 1",
           "leave them out, or use `fabperf bw`");
    forbid(!plan.echoes() && plan.signal_every.value_or(1) != 1,
           fmt::format("the latency of a {} is timed by its completion, so --signal-every can only be 1",
                       name_of(plan.op)),
           "leave it out");
  } else if (plan.depth) {
    forbid(plan.batch.value_or(1) > *plan.depth, fmt::format("--batch is more than --depth {} can hold", *plan.depth),
           "lower --batch or raise --depth");
    forbid(plan.signal_every.value_or(1) > *plan.depth,
           fmt::format("--signal-every is above --depth {}, so the queue would fill and never complete", *plan.depth),
           "lower --signal-every or raise --depth");
  }
}

}  // namespace

std::uint64_t Plan::largest_size() const { return std::ranges::max(sizes); }

void settle(Plan& plan) {
  forbid(plan.iterations && plan.duration, "--iters and --duration both set the length of the run",
         "give only one of them");
  if (!plan.iterations && !plan.duration) {
    plan.duration = std::chrono::seconds(1);
  }
  if (plan.sizes.empty()) {
    plan.sizes = {plan.streams() && !is_atomic(plan.op) ? 65536 : atomic_bytes};
  }
  forbid(is_atomic(plan.op) && plan.sizes != std::vector{atomic_bytes},
         fmt::format("a {} is always 8 bytes", name_of(plan.op)), "leave --size out");
  check_path(plan);
  check_queues(plan);
  plan.queue_pairs = plan.queue_pairs.value_or(plan.threads);
  check_samples(plan);
  forbid(plan.streams() && !plan.marks.latencies.empty(), "--max-latency is for a latency test",
         "leave it out, or use `fabperf lat`");
  forbid(!plan.streams() && (plan.marks.bits_per_s != 0 || plan.marks.link_percent != 0),
         "--min-bandwidth is for a bandwidth test", "leave it out, or use `fabperf bw`");
}

std::string verbs_only_flag(const Plan& plan) {
  const auto given = std::ranges::find_if(
      options(), [&](const Option& option) { return option.only_verbs && !option.get(plan).is_null(); });
  return given == options().end() ? "" : "--" + given->name;
}

CaseIdentity identify_case(const Plan& plan, std::uint64_t size) {
  CaseIdentity identity{fmt::format("{}/{}/{}", name_of(plan.test), name_of(plan.op), size), name_of(plan.test),
                        std::string(name_of(plan.op)), size, LatencyKind::none};
  if (!plan.streams()) {
    identity.latency = plan.echoes() ? LatencyKind::half_round_trip : LatencyKind::round_trip;
  }
  const Plan plain(plan.test);
  for (const Option& option : options()) {
    const Json value = option.get(plan);
    if (option.names_case && value != option.get(plain)) {
      identity.name += name_part(option, plan);
    }
  }
  return identity;
}

void add_case(Document& document, const Plan& plan, CaseIdentity identity) {
  document.add_case(std::move(identity), plan.repeat, plan.bidirectional ? 2 : 1, plan.marks);
}

}  // namespace fabperf
