#include "bench/plan/case_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/json.h"

namespace fabperf {

namespace {

/// Such as "/qps=8/bidir=true": each option that changes the work, and is not at its default.
std::string name_parts(const Plan& plan) {
  const Plan plain(plan.test);
  std::string parts;
  for (const Option& option : options()) {
    parts += option.names_case && option.get(plan) != option.get(plain) ? name_part(option, plan) : "";
  }
  return parts;
}

}  // namespace

std::string name_part(const Option& option, const Plan& plan) {
  std::string value = as_typed(option.get(plan));
  // "100k/s" must not look like two parts.
  std::ranges::replace(value, '/', 'p');
  return value.empty() ? "" : fmt::format("/{}={}", option.name, value);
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

}  // namespace fabperf
