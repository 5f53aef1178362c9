#include "common/json_file.h"

#include <fmt/format.h>
#include <rapidjson/error/en.h>

#include <algorithm>
#include <utility>

#include "common/json_builder.h"
#include "common/text.h"

namespace fabperf {
namespace {

constexpr int end_of_file = std::char_traits<char>::eof();

// NOLINTBEGIN(readability-identifier-naming): RapidJSON's stream and handler concepts fix these names.
/// Both the input stream and the handler of RapidJSON's parser, so that each event has a line and a column.
class JsonFileReader final : public JsonBuilder {
 public:
  using Ch = char;

  explicit JsonFileReader(TextSource& source) : JsonBuilder(max_file_depth), source_(source) {}

  std::string streamed;
  std::function<void(Json&)> take;
  std::unordered_map<std::string, std::string>* places = nullptr;  ///< Set only for a file that a person wrote.

  template <unsigned extra_flags>
  Json parse() {
    // A tool that adds a byte-order mark may not notice that the file already has one.
    skip("\ufeff");
    const rapidjson::ParseErrorCode code = rapidjson::Reader().Parse<parse_flags | extra_flags>(*this, *this).Code();
    if (is_complete() && !root().is_object()) {
      refuse(not_an_object);
    }
    // The object may be followed by NUL padding, or by a comment that is never closed.
    if (!is_complete() || source_.sgetc() > 0) {
      explain(code);
    }
    return std::move(root());
  }

  /// The parser takes NUL for the end of the file, and only LF for the end of a comment.
  [[nodiscard]] char Peek() const {
    switch (const int next = source_.sgetc()) {
      case end_of_file:
        return '\0';
      case '\0':
        return '\1';
      case '\r':
        return '\n';
      default:
        return static_cast<char>(next);
    }
  }

  char Take() {
    const char next = Peek();
    source_.sbumpc();
    return next;
  }

  // The parser needs these only for offsets and for parsing in place, and we use neither.
  static std::size_t Tell() { return 0; }
  static char* PutBegin() { return nullptr; }
  static void Put(char /*letter*/) {}
  static std::size_t PutEnd(char* /*begin*/) { return 0; }

  /// The parser calls this between tokens, in place of its own. It knows neither `#` comments nor no-break spaces.
  friend void SkipWhitespace(JsonFileReader& in) {
    do {
      rapidjson::SkipWhitespace<JsonFileReader>(in);
    } while (in.places != nullptr && (in.skip("\u00a0") || in.skip_hash_comment() || in.skip_lone_comma()));
  }

  bool StartArray() {
    if (open_.empty()) {
      refuse(not_an_object);
    }
    return JsonBuilder::StartArray();
  }

  bool Key(const char* text, std::size_t length, bool /*copy*/) {
    std::string key = places == nullptr ? std::string(text, length) : plain_word({text, length});
    const auto siblings = keys_.begin() + static_cast<std::ptrdiff_t>(open_.back().first_key);
    if (std::find(siblings, keys_.end(), key) != keys_.end()) {
      throw usage_error(fmt::format("{}: the key '{}' is repeated", source_.place(length + 1), key),
                        "keep only one of the two");
    }
    if (keys_.size() - open_.back().first_key == max_keys_in_object) {
      refuse(fmt::format("an object has more than {} keys", max_keys_in_object));
    }
    keys_.push_back(std::move(key));
    if (places != nullptr && open_.size() <= 3) {
      (*places)[path_of_last_key()] = source_.place(length + 1);
    }
    return true;
  }

  bool EndObject(std::size_t count) { return check_lone_comma(count) && JsonBuilder::EndObject(count) && stream(); }
  bool EndArray(std::size_t count) { return check_lone_comma(count) && JsonBuilder::EndArray(count) && stream(); }
  bool Null() { return JsonBuilder::Null() && stream(); }
  bool Bool(bool value) { return JsonBuilder::Bool(value) && stream(); }
  bool String(const char* text, std::size_t size, bool copy) {
    return JsonBuilder::String(text, size, copy) && stream();
  }
  bool RawNumber(const char* text, std::size_t size, bool copy) {
    if (!JsonBuilder::RawNumber(text, size, copy)) {
      explain(rapidjson::kParseErrorNumberTooBig);
    }
    return stream();
  }
  // NOLINTEND(readability-identifier-naming)

 private:
  static constexpr const char* not_an_object = "it does not hold a JSON object, which starts with {";

  /// Hands the value that was just completed to `take`, if it is an item of the streamed list.
  bool stream() {
    if (take && open_.size() == 2 && keys_.size() == open_.back().first_key && keys_.back() == streamed) {
      take(values_.back());
      values_.pop_back();
    }
    return true;
  }

  [[nodiscard]] std::string path_of_last_key() const {
    std::string path;
    for (std::size_t level = 0; level < open_.size(); ++level) {
      const Container end = level + 1 < open_.size() ? open_[level + 1] : Container{keys_.size(), values_.size()};
      const bool is_array = end.first_key == open_[level].first_key;
      path += "/" + (is_array ? std::to_string(end.first_value - open_[level].first_value)
                              : keys_[end.first_key - 1].substr(0, 256));
    }
    return path;
  }

  bool skip(std::string_view character) {
    if (Peek() != character.front()) {
      return false;
    }
    if (!std::ranges::all_of(character, [&](char byte) { return Take() == byte; })) {
      explain(rapidjson::kParseErrorValueInvalid);
    }
    return true;
  }

  bool skip_hash_comment() {
    const bool found = skip("#");
    while (found && Peek() != '\0' && Take() != '\n') {
    }
    return found;
  }

  /// `{,}` is what remains when the only member has been commented out.
  bool skip_lone_comma() {
    const bool found = lone_comma_depth_ == 0 && !open_.empty() && open_.back().first_key == keys_.size() &&
                       open_.back().first_value == values_.size() && skip(",");
    lone_comma_depth_ = found ? open_.size() : lone_comma_depth_;
    return found;
  }

  bool check_lone_comma(std::size_t count) {
    if (lone_comma_depth_ == open_.size() && std::exchange(lone_comma_depth_, 0) != 0 && count != 0) {
      throw invalid("The list that ends here starts with a comma.");
    }
    return true;
  }

  [[nodiscard]] Error invalid(const char* reason) const {
    return usage_error(fmt::format("{}: this is not valid JSON: {}", source_.place(), reason),
                       "look for a missing comma, bracket or double quote just before there");
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw usage_error(source_.place() + ": " + reason, "check that it is the right file");
  }

  [[noreturn]] void explain(rapidjson::ParseErrorCode code) {
    if (too_deep()) {
      refuse(fmt::format("it is nested more than {} deep", max_file_depth));
    }
    if (const bool is_empty = code == rapidjson::kParseErrorDocumentEmpty;
        is_empty || (!open_.empty() && source_.sgetc() == end_of_file)) {
      throw usage_error(is_empty ? source_.name() + " is empty" : source_.place() + ": the file is cut short",
                        "it may be half copied, or lack a closing bracket; get a whole one");
    }
    // The parser stops in front of the character that it cannot use.
    if (Peek() != '\n') {
      Take();
    }
    throw invalid(code == rapidjson::kParseErrorStringEscapeInvalid
                      ? "A string is not closed, or has a control character or an invalid escape."
                      : rapidjson::GetParseError_En(code));
  }

  TextSource& source_;
  std::size_t lone_comma_depth_ = 0;
};

}  // namespace

Json read_json(TextSource& source, const std::string& streamed, const std::function<void(Json&)>& take) {
  JsonFileReader reader(source);
  reader.streamed = streamed;
  reader.take = take;
  return reader.parse<rapidjson::kParseNoFlags>();
}

TypedJson read_typed_json(TextSource& source) {
  TypedJson typed;
  JsonFileReader reader(source);
  reader.places = &typed.places;
  typed.root = reader.parse<rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag>();
  return typed;
}

}  // namespace fabperf
