#include "common/json_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <istream>

#include "common/text.h"

namespace fabperf {
namespace {

/// The library's own tree builder cannot give places, and its streaming hook takes quadratic time on a long list.
class TreeBuilder final : public Json::json_sax_t {
 public:
  TreeBuilder(TextSource& source, Json& root) : source_(source), root_(root) {}

  std::string streamed;
  std::function<void(Json&)> take;
  std::unordered_map<std::string, std::string>* places = nullptr;  ///< Only for typed text.

  void run() {
    std::istream stream(&source_);
    Json::sax_parse(stream, this);
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& typed) override {
    Level& level = levels_.back();
    level.key = places == nullptr ? typed : plain_word(typed);
    const auto place = [&] { return source_.place(typed.size() + 1); };
    if (std::ranges::count(level.members, level.key, &Member::first) != 0) {
      throw usage_error(fmt::format("{}: the key '{}' is repeated", place(), level.key), "keep only one of the two");
    }
    if (level.members.size() == most_keys_in_object) {
      refuse(fmt::format("an object has more than {} keys", most_keys_in_object));
    }
    if (places != nullptr && levels_.size() <= 3) {
      std::string path;
      for (const Level& outer : levels_) {
        path += "/" + (outer.value.is_array() ? std::to_string(outer.value.size()) : outer.key.substr(0, 256));
      }
      (*places)[path] = place();
    }
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view text = error.what();
    if (source_.sgetc() == std::char_traits<char>::eof() &&
        (!levels_.empty() || text.find("end of input") != std::string::npos) &&
        (text.find("unexpected end") != std::string::npos || places == nullptr)) {
      throw usage_error(levels_.empty() ? source_.name() + " is empty" : source_.place() + ": the file is cut short",
                        "it may be half copied, or lack a closing bracket; get a whole one");
    }
    const std::size_t cause = text.find(" - ");
    throw usage_error(fmt::format("{}: this is not valid JSON: {:.160}", source_.place(),
                                  printable(text.substr(cause == std::string::npos ? text.find(']') + 2 : cause + 3))),
                      "look for a missing comma, bracket or double quote just before there");
  }

 private:
  using Member = std::pair<std::string, Json>;

  /// Members are gathered apart, because a JSON object copies all that it holds each time it grows.
  struct Level {
    Json value;
    std::vector<Member> members;
    std::string key;
  };

  [[noreturn]] void refuse(const std::string& reason) const {
    throw usage_error(source_.place() + ": " + reason, "check that it is the right file");
  }

  bool open(Json empty) {
    if (levels_.size() == deepest_in_file) {
      refuse(fmt::format("it is nested more than {} deep", deepest_in_file));
    }
    if (levels_.empty() && !empty.is_object()) {
      return add(std::move(empty));
    }
    levels_.push_back({std::move(empty), {}, {}});
    return true;
  }

  bool close() {
    Level level = std::move(levels_.back());
    levels_.pop_back();
    if (auto* object = level.value.get_ptr<Json::object_t*>()) {
      object->reserve(level.members.size());
      for (Member& member : level.members) {
        object->emplace_back(std::move(member.first), std::move(member.second));
      }
    }
    return add(std::move(level.value));
  }

  bool add(Json value) {
    if (levels_.empty()) {
      if (!value.is_object()) {
        refuse("it does not hold a JSON object, which starts with {");
      }
      root_ = std::move(value);
    } else if (Level& level = levels_.back(); level.value.is_object()) {
      level.members.emplace_back(level.key, std::move(value));
    } else if (take && levels_.size() == 2 && levels_.front().key == streamed) {
      take(value);
    } else {
      level.value.push_back(std::move(value));
    }
    return true;
  }

  TextSource& source_;
  Json& root_;
  std::vector<Level> levels_;
};

/// Where the comment that starts at `at` ends, or `at` if none does.
std::size_t end_of_comment(std::string_view text, std::size_t at) {
  if (text[at] == '#' || text.substr(at).starts_with("//")) {
    return std::min(text.find_first_of("\r\n", at), text.size());
  }
  return text.substr(at).starts_with("/*") ? std::min(text.find("*/", at + 2), text.size() - 2) + 2 : at;
}

/// Overwrites with spaces what strict JSON forbids, so that every place stays where it was.
std::string blank_out_liberties(std::string text) {
  std::size_t last_comma = std::string::npos;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (const std::size_t end = end_of_comment(text, at); end != at) {
      std::replace_if(
          &text[at], text.data() + end, [](char letter) { return letter != '\n'; }, ' ');
      at = end - 1;
    } else if (std::string_view(text).substr(at).starts_with("\xc2\xa0")) {
      // A no-break space, from a web page.
      text.replace(at++, 2, "  ");
    } else if (!trim({&text[at], 1}).empty()) {
      if ((text[at] == ']' || text[at] == '}') && last_comma != std::string::npos) {
        text[last_comma] = ' ';
      }
      last_comma = text[at] == ',' ? at : std::string::npos;
      if (text[at] == '"') {
        for (++at; at < text.size() && text[at] != '"'; ++at) {
          at += text[at] == '\\' ? 1U : 0U;
        }
      }
    }
  }
  return text;
}

}  // namespace

Json read_json(TextSource& source, const std::string& streamed, const std::function<void(Json&)>& take) {
  Json root;
  TreeBuilder builder(source, root);
  builder.streamed = streamed;
  builder.take = take;
  builder.run();
  return root;
}

TypedJson read_typed_json(TextSource& source) {
  TextSource strict(source.name(), blank_out_liberties(source.rest()));
  TypedJson typed;
  TreeBuilder builder(strict, typed.root);
  builder.places = &typed.places;
  builder.run();
  return typed;
}

}  // namespace fabperf
