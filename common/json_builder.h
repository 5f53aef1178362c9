#pragma once

#include <rapidjson/reader.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "common/json_fwd.h"

namespace fabperf {

// NOLINTBEGIN(readability-identifier-naming): RapidJSON's handler concept fixes these names.
/// Builds a Json value from the events of RapidJSON's parser. Only common/ includes this file.
class JsonBuilder : public rapidjson::BaseReaderHandler<> {
 public:
  /// Numbers come as text, because RapidJSON 1.1 does not round all of them correctly.
  static constexpr unsigned parse_flags = rapidjson::kParseValidateEncodingFlag | rapidjson::kParseNumbersAsStringsFlag;

  explicit JsonBuilder(std::size_t max_depth) : max_depth_(max_depth) {}

  [[nodiscard]] bool too_deep() const { return open_.size() > max_depth_; }
  [[nodiscard]] bool is_complete() const { return open_.empty() && !values_.empty(); }
  [[nodiscard]] Json& root() { return values_.front(); }

  bool Null() { return add(nullptr); }
  bool Bool(bool value) { return add(value); }
  bool String(const char* text, std::size_t length, bool /*copy*/) { return add(std::string(text, length)); }
  bool StartObject() { return start(); }
  bool StartArray() { return start(); }

  bool RawNumber(const char* text, std::size_t length, bool /*copy*/) {
    const auto add_as = [&](auto number) {
      const auto [end, error] = std::from_chars(text, text + length, number);
      return error == std::errc() && end == text + length && add(number);
    };
    if (text[0] == '-' ? add_as(std::int64_t{}) : add_as(std::uint64_t{})) {
      return true;
    }
    const double number = std::strtod(text, nullptr);
    return std::isfinite(number) && add(number);
  }

  bool Key(const char* text, std::size_t length, bool /*copy*/) {
    keys_.emplace_back(text, length);
    return true;
  }

  bool EndObject(std::size_t count) {
    Json::object_t object;
    // Growing would copy every member, because its keys are const.
    object.reserve(count);
    for (std::size_t index = 0; index < count; ++index) {
      std::string& key = keys_[open_.back().first_key + index];
      Json& value = values_[open_.back().first_value + index];
      if (const auto repeated = object.find(key); repeated != object.end()) {
        repeated->second = std::move(value);
      } else {
        object.emplace_back(std::move(key), std::move(value));
      }
    }
    return finish(std::move(object));
  }

  bool EndArray(std::size_t /*count*/) {
    const auto first = values_.begin() + static_cast<std::ptrdiff_t>(open_.back().first_value);
    return finish(Json::array_t(std::make_move_iterator(first), std::make_move_iterator(values_.end())));
  }
  // NOLINTEND(readability-identifier-naming)

 protected:
  /// An object or array that has not been closed yet. Its contents are at the end of `keys_` and `values_`.
  struct Container {
    std::size_t first_key;
    std::size_t first_value;
  };

  std::vector<Container> open_;
  std::vector<std::string> keys_;
  std::vector<Json> values_;

 private:
  bool add(Json value) {
    values_.push_back(std::move(value));
    return true;
  }

  bool start() {
    open_.push_back({keys_.size(), values_.size()});
    return !too_deep();
  }

  bool finish(Json container) {
    keys_.resize(open_.back().first_key);
    values_.resize(open_.back().first_value);
    open_.pop_back();
    return add(std::move(container));
  }

  std::size_t max_depth_;
};

}  // namespace fabperf
