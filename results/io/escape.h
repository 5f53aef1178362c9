#pragma once

#include <string>
#include <string_view>

namespace fabperf {

// Names and messages come from users and peers. In every format they stay text, on one line.

/// For XML and HTML, in an element or in double quotes.
[[nodiscard]] std::string xml_text(std::string_view text);
/// Quoted where need be, and never something that a spreadsheet would run.
[[nodiscard]] std::string csv_text(std::string_view text);
[[nodiscard]] std::string markdown_text(std::string_view text);
/// For inside the quotes of a Prometheus label.
[[nodiscard]] std::string label_text(std::string_view text);

}  // namespace fabperf
