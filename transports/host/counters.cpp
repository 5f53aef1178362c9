#include "transports/host/counters.h"

#include <unistd.h>

#include "transports/host/ports.h"

namespace fabperf {
namespace {

void add_counters(PortCounters& counters, const Path& folder, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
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
    for (const Path& folder : {location.device_folder / "hw_counters", port / "hw_counters", port / "counters"}) {
      add_counters(counters, folder, list_folder(folder));
    }
    // A Slingshot NIC has over a thousand, and some with "errors" in their names rise on a healthy link.
    add_counters(counters, location.device_folder / "device/telemetry",
                 {"hni_sts_rx_ok_octets", "hni_sts_tx_ok_octets", "hni_pcs_uncorrected_cw", "pct_sct_timeouts",
                  "pct_spt_timeouts", "pct_trs_rsp_nack_drops"});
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
      // Some counters are 32 bits wide. A smaller fall is real: a gauge, such as the number of queue pairs.
      constexpr std::int64_t range = std::int64_t{1} << 32U;
      const std::int64_t change = value - earlier->second;
      changed[name] = change < -range / 2 && earlier->second < range ? change + range : change;
    }
  }
  return changed;
}

}  // namespace fabperf
