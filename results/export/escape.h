#pragma once

#include <string>
#include <string_view>

namespace fabperf {

// Names and messages come from users and peers. These escape them for each format, and keep them on one line.

/// For XML and HTML, in an element or in double quotes.
[[nodiscard]] std::string xml_text(std::string_view text);
/// Quoted if necessary. Text that a spreadsheet would run as a formula gets a leading apostrophe.
[[nodiscard]] std::string csv_text(std::string_view text);
[[nodiscard]] std::string markdown_text(std::string_view text);
/// For inside the quotes of a Prometheus label.
[[nodiscard]] std::string label_text(std::string_view text);

}  // namespace fabperf
