#pragma once

#include "transports/host/diagnosis.h"

namespace fabperf {

/// Everything about this machine that can be checked without traffic.
[[nodiscard]] Findings examine_host();
/// The same, from an inventory that has already been taken.
[[nodiscard]] Findings examine(const Json& inventory);

}  // namespace fabperf
