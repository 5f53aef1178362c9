#include "bench/plan/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "bench/plan/options.h"
#include "bench/plan/rules.h"
#include "common/json.h"

namespace fabperf {
namespace {

void settle_length(Plan& plan) {
  if ((plan.iterations ? 1 : 0) + (plan.duration ? 1 : 0) + (plan.endless ? 1 : 0) > 1) {
    throw usage_error(fmt::format("{} both set the length of the run",
                                  plan.endless ? "--endless and --iters or --duration" : "--iters and --duration"),
                      "give only one of them");
  }
  if (plan.endless) {
    plan.interval = plan.interval.value_or(std::chrono::seconds(1));
  } else if (plan.test == Test::setup) {
    plan.iterations = plan.iterations.value_or(100);
  } else if (!plan.iterations && !plan.duration) {
    plan.duration = std::chrono::seconds(1);
  }
}

void settle_work(Plan& plan) {
  if (plan.mix) {
    if (plan.op_is_given || !plan.sizes.empty()) {
      throw usage_error("--mix gives the operations and the sizes", "leave --op and --size out");
    }
    plan.op = plan.mix->leading_op();
    plan.sizes = {plan.mix->largest_size()};
  }
  const QpTypeInfo& type = info_of(plan.qp_type);
  if (!type.supports(plan.op) && !plan.op_is_given && !plan.drop_in && !plan.mix) {
    plan.op = Op::send;
  }
  if (plan.sizes.empty() && plan.test == Test::setup) {
    plan.sizes = {4U << 10U, 1U << 20U, 64U << 20U};
  } else if (plan.sizes.empty()) {
    // A datagram is one packet, and 1024 is RoCE's MTU on plain Ethernet.
    const std::uint64_t stream_size = type.one_packet ? 1024 : 65536;
    plan.sizes = {plan.streams() && !is_atomic(plan.op) ? stream_size : atomic_bytes};
  }
  const bool can_watch =
      !plan.rate && plan.working_set == 0 && plan.client.memory.is_readable() && plan.server.memory.is_readable();
  const bool can_lose_writes = !type.reliable && type.supports(Op::write_imm);
  if (plan.op == Op::write && !plan.mix && (can_lose_writes || (plan.test == Test::latency && !can_watch))) {
    plan.op = Op::write_imm;
    plan.adds_immediates = true;
  }
}

std::string name_parts(const Plan& plan) {
  const Plan plain(plan.test);
  std::string parts;
  for (const Option& option : options()) {
    if (option.names_case && option.get(plan) != option.get(plain)) {
      parts += name_part(option, plan);
    }
  }
  return parts;
}

}  // namespace

std::uint64_t Plan::largest_size() const { return std::ranges::max(sizes); }

void complete_plan(Plan& plan) {
  settle_length(plan);
  settle_work(plan);
  check_plan(plan);
  plan.queue_pairs = plan.queue_pairs.value_or(plan.threads);
}

std::string verbs_only_flag(const Plan& plan) {
  const auto given = std::ranges::find_if(
      options(), [&](const Option& option) { return option.only_verbs && !option.get(plan).is_null(); });
  return given == options().end() ? "" : "--" + given->name;
}

CaseIdentity identify_case(const Plan& plan, std::uint64_t size) {
  CaseIdentity identity{"", name_of(plan.test), plan.mix ? "mix" : std::string(name_of(plan.asked_op())),
                        static_cast<std::uint64_t>(std::llround(plan.mean_size(size))), LatencyKind::none};
  identity.name = fmt::format("{}/{}/{}{}", identity.test, identity.op, identity.size_bytes, name_parts(plan));
  if (!plan.streams()) {
    identity.latency = plan.echoes() && !plan.rate ? LatencyKind::half_round_trip : LatencyKind::round_trip;
  }
  for (std::size_t part = 0; plan.mix && part < plan.mix->parts().size(); ++part) {
    identity.parts.emplace_back(name_of(plan.mix->parts()[part].op), plan.mix->parts()[part].size);
  }
  return identity;
}

std::vector<CaseIdentity> identify_cases(const Plan& plan) {
  std::vector<CaseIdentity> cases;
  if (plan.test != Test::setup) {
    std::ranges::transform(plan.sizes, std::back_inserter(cases),
                           [&](std::uint64_t size) { return identify_case(plan, size); });
    return cases;
  }
  const auto add = [&](const char* part, std::uint64_t size) {
    cases.push_back(
        {fmt::format("setup/{}/{}{}", part, size, name_parts(plan)), "setup", part, size, LatencyKind::call});
  };
  add("open", 0);
  for (const char* part : {"register", "deregister"}) {
    std::ranges::for_each(plan.sizes, [&](std::uint64_t size) { add(part, size); });
  }
  for (const char* part : {"create-qp", "connect", "teardown"}) {
    add(part, 0);
  }
  return cases;
}

std::vector<Plan> connections_of(const Plan& plan) {
  std::vector<Plan> parts(plan.load.rates.empty() ? 1 : 0, plan);
  for (const std::uint64_t size : plan.sizes) {
    for (const std::optional<Rate>& rate : plan.load.rates) {
      parts.push_back(plan);
      parts.back().sizes = {size};
      parts.back().load.rates = {rate};
    }
  }
  return parts;
}

}  // namespace fabperf
