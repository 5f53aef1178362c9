#pragma once

#include <vector>

#include "common/json_fwd.h"
#include "transports/host/port_choice.h"

// Ports as they appear in a result and in `fabperf devices --json`.

namespace fabperf {

[[nodiscard]] Json describe(const LinkRate& rate);
[[nodiscard]] Json describe(const Port& port);
[[nodiscard]] Json describe(const PortChoice& choice);
/// A short entry for each port, for pass marks such as --min-nics.
[[nodiscard]] Json describe_nics(const std::vector<Port>& ports);

}  // namespace fabperf
