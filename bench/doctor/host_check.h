#pragma once

#include "bench/doctor/inventory.h"
#include "transports/host/checks.h"

namespace fabperf {

/// Everything about this machine that can be checked without traffic.
[[nodiscard]] Findings check_inventory(const Inventory& inventory);
/// The same, after taking the inventory. A failure to take it is a finding.
[[nodiscard]] Findings examine_host();

}  // namespace fabperf
