#pragma once

#include <array>
#include <vector>

#include "common/error.h"
#include "results/model/figures.h"

namespace fabperf {

/// Reasons to doubt one repetition's figures, each a warning with its cause and what to try. It reads only what is in
/// the document, so a stored result gives the same answer. `machines` is the client's description, then the server's.
[[nodiscard]] std::vector<Problem> measurement_warnings(const CaseIdentity& identity,
                                                        const std::array<const Json*, 2>& machines,
                                                        const Json& settings, const Json& repetition);

/// A warning if a device's PCIe link carries less than its port.
[[nodiscard]] std::optional<Problem> pcie_shortfall(const Json& machine);

/// Of one end's changed counters, those of loss, retransmission and faults, each as "name +N".
[[nodiscard]] std::vector<std::string> risen_error_counters(const Json& counters);

}  // namespace fabperf
