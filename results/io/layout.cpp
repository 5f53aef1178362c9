#include "results/io/layout.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/json.h"

namespace fabperf {

// NOLINTNEXTLINE(misc-no-recursion): the depth of anything from a peer is limited when it is parsed.
std::string lay_out(const Json& value, std::size_t depth) {
  if (!value.is_structured() || value.empty() ||
      (value.is_array() && std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_primitive)))) {
    return to_text(value);
  }
  const std::string margin = "\n" + std::string(2 * depth, ' ');
  std::string text = value.is_array() ? "[" : "{";
  for (auto item = value.begin(); item != value.end(); ++item) {
    text += (item == value.begin() ? "" : ",") + margin + "  ";
    if (value.is_object()) {
      text += to_text(item.key()) + ": ";
    }
    const bool is_row = value.is_array() && item->contains("start_s");
    text += is_row ? to_text(*item) : lay_out(*item, depth + 1);
  }
  return text + margin + (value.is_array() ? "]" : "}");
}

std::string left_open(const Json& object, std::size_t depth, std::string_view next_key) {
  std::string text = lay_out(object, depth);
  text.resize(text.rfind('\n'));
  return fmt::format("{},\n{:{}}\"{}\": [", text, "", 2 * depth + 2, next_key);
}

}  // namespace fabperf
