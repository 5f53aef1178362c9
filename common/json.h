#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "common/error.h"
#include "common/json_fwd.h"

namespace fabperf {

/// Serialises without ever throwing: bytes that are not UTF-8 become U+FFFD.
[[nodiscard]] std::string to_text(const Json& value, int indent = -1);

template <class T>
[[nodiscard]] Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json(nullptr);
}

/// Text that could not be read is null in a document, not "".
[[nodiscard]] Json or_null(const std::string& text);

// For documents from elsewhere, where any key may be missing or hold anything.
/// The member, or null.
[[nodiscard]] const Json& member(const Json& object, const char* key);
/// 0 unless it is a number.
[[nodiscard]] double number_at(const Json& object, const char* key);
/// A value of any type as text; "" for null.
[[nodiscard]] std::string as_text(const Json& value);
[[nodiscard]] inline std::string text_at(const Json& object, const char* key) { return as_text(member(object, key)); }

/// The form in result documents: code, side, message, hint.
[[nodiscard]] Json describe(const Problem& problem);

/// The form between processes, which also carries the exit code.
void to_json(Json& json, const Problem& problem);
void from_json(const Json& json, Problem& problem);

}  // namespace fabperf
