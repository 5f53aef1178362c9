#include "results/mesh/outliers.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/text.h"
#include "results/model/warnings.h"

namespace fabperf::mesh {
namespace {

constexpr std::array compared_facts{"link rate", "PCIe", "firmware", "driver", "MTU"};

/// "" where it is not known.
std::string fact_of(const Json& machine, std::string_view fact) {
  if (fact == "link rate") {
    const double gbps = number_at(machine, "link_rate_gbps");
    return gbps == 0 ? "" : fmt::format("{:g} Gb/s", gbps);
  }
  if (fact == "PCIe") {
    const Json& pcie = member(machine, "pcie");
    return pcie.is_null() ? ""
                          : fmt::format("x{} at {:g} GT/s", text_at(pcie, "width"), number_at(pcie, "speed_gt_per_s"));
  }
  if (fact == "driver") {
    return std::string(trim(text_at(machine, "driver") + " " + text_at(machine, "driver_version")));
  }
  return text_at(machine, lower(fact).c_str());
}

void add_oddities(std::vector<Oddity>& found, const std::vector<End>& ends, const std::vector<std::uint32_t>& alike,
                  const char* fact) {
  std::map<std::string, std::vector<std::uint32_t>> by_value;
  for (const std::uint32_t end : alike) {
    by_value[fact_of(ends[end].machine, fact)].push_back(end);
  }
  by_value.erase("");
  const auto usual = std::ranges::max_element(by_value, {}, [](const auto& entry) { return entry.second.size(); });
  for (const auto& [value, holders] : by_value) {
    for (std::size_t index = 0; value != usual->first && index < holders.size(); ++index) {
      found.push_back({holders[index], fact,
                       fmt::format("{} {}, where {} {} {}", fact, value, counted(usual->second.size(), "other"),
                                   usual->second.size() == 1 ? "has" : "have", usual->first)});
    }
  }
}

}  // namespace

std::vector<Oddity> oddities_of(const std::vector<End>& ends) {
  // A host's rails may rightly differ, so they are held against each other only when there is no other host.
  std::map<std::string, std::vector<std::uint32_t>> rails;
  for (std::uint32_t end = 0; end < ends.size(); ++end) {
    rails[ends.front().rank == ends.back().rank ? "" : ends[end].device].push_back(end);
  }
  std::vector<Oddity> found;
  for (const auto& rail : rails) {
    for (const char* fact : compared_facts) {
      add_oddities(found, ends, rail.second, fact);
    }
  }
  std::ranges::stable_sort(found, {}, &Oddity::end);
  return found;
}

std::vector<std::string> evidence_on(const std::vector<End>& ends, std::uint32_t end,
                                     const std::vector<Oddity>& oddities) {
  std::vector<std::string> evidence;
  for (const std::string_view fact : compared_facts) {
    const auto odd =
        std::ranges::find_if(oddities, [&](const Oddity& one) { return one.end == end && one.fact == fact; });
    const std::string value = fact_of(ends[end].machine, fact);
    if (odd != oddities.end()) {
      evidence.push_back(odd->text);
    } else if (!value.empty() && (fact == "link rate" || fact == "PCIe")) {
      evidence.push_back(fmt::format("{} {}", fact, value));
    }
  }
  if (const auto risen = risen_error_counters(ends[end].counters); !risen.empty()) {
    evidence.push_back("error counters rose: " + join(risen));
  }
  return evidence;
}

}  // namespace fabperf::mesh
