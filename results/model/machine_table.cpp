#include "results/model/machine_table.h"

namespace fabperf {

std::size_t MachineTable::index_of(const Json& machine) {
  Json lasting = machine;
  for (const char* passing : {"cpus", "cpu_numa_nodes", "memory_numa_node", "clock"}) {
    lasting.erase(passing);
  }
  const auto [entry, is_new] = known_.try_emplace(to_text(lasting), machines_.size());
  if (is_new) {
    machines_.push_back(machine);
  }
  return entry->second;
}

}  // namespace fabperf
