#include "results/model/sweeps.h"

#include <algorithm>
#include <unordered_map>

namespace fabperf {

std::vector<Sweep> sweeps_of(const Stored& result, bool latencies) {
  std::vector<Sweep> sweeps;
  std::unordered_map<std::string, std::size_t> places;
  for (const StoredCase& entry : result.cases) {
    if (entry.ok() && entry.is_latency == latencies) {
      std::string name = entry.name;
      const std::string size = "/" + std::to_string(entry.size_bytes);
      name.erase(std::min(name.find(size), name.size()), size.size());
      const auto [place, is_new] = places.try_emplace(name, sweeps.size());
      if (is_new) {
        sweeps.push_back({name, {}});
      }
      sweeps[place->second].cases.push_back(&entry);
    }
  }
  for (Sweep& sweep : sweeps) {
    std::ranges::sort(sweep.cases, {}, &StoredCase::size_bytes);
  }
  return sweeps;
}

}  // namespace fabperf
