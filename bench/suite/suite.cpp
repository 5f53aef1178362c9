#include "bench/suite/suite.h"

#include <set>
#include <unordered_map>

#include "bench/plan/options.h"
#include "common/clock.h"

namespace fabperf {
namespace {

void lengthen_names(std::vector<SuiteCase>& cases, const std::vector<std::size_t>& namesakes) {
  const Plan first = plan_from(cases[namesakes.front()].typed);
  std::set<const Option*> differing;
  for (const std::size_t index : namesakes) {
    const Plan plan = plan_from(cases[index].typed);
    for (const Option& option : options()) {
      if (!option.stays_here && option.get(plan) != option.get(first)) {
        differing.insert(&option);
      }
    }
  }
  for (const std::size_t index : namesakes) {
    const Plan plan = plan_from(cases[index].typed);
    for (const Option* option : differing) {
      cases[index].name += name_part(*option, plan);
    }
  }
}

}  // namespace

Plan plan_from(const Typed& typed) {
  Plan plan(parse_test(typed.at("test")));
  for (const auto& [name, text] : typed) {
    if (const Option* option = find_option(name)) {
      apply(*option, plan, text);
    }
  }
  complete_plan(plan);
  return plan;
}

std::optional<std::array<std::size_t, 2>> tell_apart(std::vector<SuiteCase>& cases) {
  std::unordered_map<std::string, std::vector<std::size_t>> by_name;
  for (std::size_t index = 0; index < cases.size(); ++index) {
    by_name[cases[index].name].push_back(index);
  }
  for (const auto& [name, namesakes] : by_name) {
    if (namesakes.size() > 1) {
      lengthen_names(cases, namesakes);
    }
  }
  std::unordered_map<std::string_view, std::size_t> seen;
  for (std::size_t index = 0; index < cases.size(); ++index) {
    if (const auto [earlier, is_new] = seen.try_emplace(cases[index].name, index); !is_new) {
      return std::array{earlier->second, index};
    }
  }
  return std::nullopt;
}

double planned_seconds(const Plan& plan) {
  return to_seconds(plan.warmup + plan.duration.value_or(Duration(0)) + plan.cooldown);
}

}  // namespace fabperf
