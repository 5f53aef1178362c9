#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "common/json.h"
#include "common/text_source.h"

namespace fabperf {

// Both readers take time and memory in proportion to the text, and throw usage errors that give line and column.

inline constexpr std::size_t max_file_depth = 32;
inline constexpr std::size_t max_keys_in_object = 1024;

/// Strict JSON that must be an object. The items of its `streamed` list go to `take` one at a time, and are not kept.
[[nodiscard]] Json read_json(TextSource& source, const std::string& streamed, const std::function<void(Json&)>& take);

/// A JSON file that a person wrote, such as a plan.
struct TypedJson {
  Json root = Json::object();                           ///< Its keys are in lower case, with `-` for `_`.
  std::unordered_map<std::string, std::string> places;  ///< "file:line:column" of each key, by its path: "/cases/0/op".
};

/// Also takes comments (//, /* */ and #), trailing commas and no-break spaces.
[[nodiscard]] TypedJson read_typed_json(TextSource& source);

}  // namespace fabperf
