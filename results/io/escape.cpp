#include "results/io/escape.h"

#include <fmt/format.h>

#include "common/text.h"

namespace fabperf {
namespace {

template <class Spell>
std::string respelt(std::string_view text, std::string_view special, Spell spell) {
  std::string result;
  for (const char letter : printable(text)) {
    if (special.find(letter) == std::string::npos) {
      result += letter;
    } else {
      result += spell(letter);
    }
  }
  return result;
}

std::string behind_backslash(char letter) { return {'\\', letter}; }

}  // namespace

std::string xml_text(std::string_view text) {
  return respelt(text, "<>&\"'", [](char letter) { return fmt::format("&#{};", int{letter}); });
}

std::string csv_text(std::string_view text) {
  const bool looks_like_formula = trim(text).find_first_of("=+-@") == 0;
  const std::string cell = (looks_like_formula ? "'" : "") + respelt(text, "\"", [](char /*quote*/) { return "\"\""; });
  return cell.find_first_of(",;\"") == std::string::npos ? cell : '"' + cell + '"';
}

std::string markdown_text(std::string_view text) { return respelt(text, "\\`*_[]<>|&~$@#", behind_backslash); }

std::string label_text(std::string_view text) { return respelt(text, "\\\"", behind_backslash); }

}  // namespace fabperf
