#pragma once

#include <string>

#include "common/json_fwd.h"

namespace fabperf {

/// JSON for people and for line-based tools: one key to a line, except that each row of a series or a histogram
/// stays on one. The text continues a line that is indented by `depth` levels.
[[nodiscard]] std::string lay_out(const Json& value, std::size_t depth = 0);

}  // namespace fabperf
