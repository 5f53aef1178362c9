#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "common/json.h"
#include "common/text_source.h"

namespace fabperf {

// Both readers take time and memory in proportion to the text, and throw usage errors that give the place.

inline constexpr std::size_t deepest_in_file = 32;
inline constexpr std::size_t most_keys_in_object = 1024;

/// Strict JSON that must be an object. The items of its `streamed` list go to `take` one at a time, and are not kept.
[[nodiscard]] Json read_json(TextSource& source, const std::string& streamed, const std::function<void(Json&)>& take);

/// JSON as people type it.
struct TypedJson {
  Json root = Json::object();                           ///< Its keys are in lower case, with `-` for `_`.
  std::unordered_map<std::string, std::string> places;  ///< Of each key, by its path: "/cases/0/op".
};

/// Also takes comments (//, /* */ and #) and trailing commas.
[[nodiscard]] TypedJson read_typed_json(TextSource& source);

}  // namespace fabperf
