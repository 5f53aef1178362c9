#include "common/json.h"

namespace fabperf {

std::string to_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json parse_message(std::string_view text) {
  constexpr int deepest = 32;
  Json message = Json::parse(
      text,
      [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
        if (depth > deepest) {
          throw protocol_error("a message is nested too deeply");
        }
        return true;
      },
      false);
  if (!message.is_object()) {
    throw protocol_error("a message is not a JSON object");
  }
  return message;
}

Json or_null(const std::string& text) { return text.empty() ? Json(nullptr) : Json(text); }

Json describe(const Problem& problem) {
  return {{"code", problem.code}, {"side", problem.side}, {"message", problem.message}, {"hint", problem.hint}};
}

void to_json(Json& json, const Problem& problem) {
  json = describe(problem);
  json["exit"] = static_cast<int>(problem.exit);
}

void from_json(const Json& json, Problem& problem) {
  json.at("code").get_to(problem.code);
  json.at("side").get_to(problem.side);
  json.at("message").get_to(problem.message);
  json.at("hint").get_to(problem.hint);
  // Another process may say which kind of failure it was, but cannot make this one exit as if signalled.
  const auto exit = static_cast<Exit>(json.at("exit").get<int>());
  const bool known = exit == Exit::ok || exit == Exit::usage || exit == Exit::machine || exit == Exit::corrupt;
  problem.exit = known ? exit : Exit::peer;
}

}  // namespace fabperf
