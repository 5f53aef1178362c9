#include "transports/host/counters.h"

#include <unistd.h>

#include "transports/host/ports.h"

namespace fabperf {
namespace {

void add_counters(PortCounters& counters, const Path& folder) {
  for (const std::string& name : list_folder(folder)) {
    // `lifespan` is the driver's cache time, not a counter.
    if (const auto value = name == "lifespan" ? std::nullopt : read_number(folder / name)) {
      counters[name] = *value;
    }
  }
}

}  // namespace

PortCounters read_counters(const Location& location) {
  PortCounters counters;
  if (!location.device_folder.empty()) {
    const Path port = port_folder_of(location.device_folder, location.port);
    add_counters(counters, location.device_folder / "hw_counters");
    add_counters(counters, port / "hw_counters");
    add_counters(counters, port / "counters");
  }
  return counters;
}

std::optional<RxCounter> find_rx_counter(const Location& location) {
  const Path port = port_folder_of(location.device_folder, location.port);
  // Soft-RoCE counts only packets.
  for (const RxCounter& candidate :
       {RxCounter{port / "counters/port_rcv_data", 4}, RxCounter{port / "hw_counters/rcvd_pkts", 256},
        RxCounter{Path("/sys/class/net") / location.name / "statistics/rx_bytes", 1}}) {
    if (candidate.file.is_absolute() && access(candidate.file.c_str(), R_OK) == 0) {
      return candidate;
    }
  }
  return std::nullopt;
}

PortCounters changes(const PortCounters& before, const PortCounters& after) {
  PortCounters changed;
  for (const auto& [name, value] : after) {
    if (const auto earlier = before.find(name); earlier != before.end() && earlier->second != value) {
      changed[name] = value - earlier->second;
    }
  }
  return changed;
}

}  // namespace fabperf
