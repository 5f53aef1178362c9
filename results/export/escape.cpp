#include "results/export/escape.h"

#include <fmt/format.h>

#include "common/text.h"

namespace fabperf {
namespace {

template <class Escape>
std::string escaped(std::string_view text, std::string_view special, Escape escape) {
  std::string result;
  for (const char letter : printable(text)) {
    if (special.find(letter) == std::string::npos) {
      result += letter;
    } else {
      result += escape(letter);
    }
  }
  return result;
}

std::string with_backslash(char letter) { return {'\\', letter}; }

}  // namespace

std::string xml_text(std::string_view text) {
  return escaped(text, "<>&\"'", [](char letter) { return fmt::format("&#{};", int{letter}); });
}

std::string csv_text(std::string_view text) {
  const bool looks_like_formula = trim(text).find_first_of("=+-@") == 0;
  const std::string cell = (looks_like_formula ? "'" : "") + escaped(text, "\"", [](char /*quote*/) { return "\"\""; });
  return cell.find_first_of(",;\"") == std::string::npos ? cell : '"' + cell + '"';
}

std::string markdown_text(std::string_view text) { return escaped(text, "\\`*_[]<>|&~$@#", with_backslash); }

std::string label_text(std::string_view text) { return escaped(text, "\\\"", with_backslash); }

}  // namespace fabperf
