#pragma once

#include <CLI/CLI.hpp>
#include <string>

namespace fabperf {

/// The word on the command line that has this program print a man page.
inline constexpr const char* manual_command = "internal-manual";

[[nodiscard]] std::string main_man_page(const CLI::App& app);
[[nodiscard]] std::string drop_ins_man_page();

}  // namespace fabperf
