#pragma once

#include <string>

#include "common/json_fwd.h"

namespace fabperf {

/// JSON for people and for line-based tools: one key to a line, except that each row of a series or a histogram
/// stays on one. The text continues a line that is indented by `depth` levels.
[[nodiscard]] std::string lay_out(const Json& value, std::size_t depth = 0);

/// An object's text without its closing brace, and with a list opened under one more key.
[[nodiscard]] std::string left_open(const Json& object, std::size_t depth, std::string_view next_key);

}  // namespace fabperf
