#pragma once

#include "bench/protocol/report.h"

namespace fabperf::native {

// The `news` of a `report` message.
[[nodiscard]] Json report_to_json(const Report& report);
[[nodiscard]] Report report_from_json(const Json& json);

}  // namespace fabperf::native
