#pragma once

#include <string>
#include <utility>
#include <vector>

namespace fabperf::drop_ins {

/// The stock programs that fabperf can stand in for.
[[nodiscard]] const std::vector<std::string>& names();

/// The one that a program's name starts with, as `ib_write_bw_gdr` does; "" for none.
[[nodiscard]] std::string recognise(const std::string& program);

/// Runs it with the words of `command` from `first` on, and returns 0, or 1 for any failure.
[[nodiscard]] int run(const std::string& name, const std::vector<std::string>& command, std::size_t first);

/// A flag as --help spells it, and what it does.
using HelpLine = std::pair<std::string, std::string>;
[[nodiscard]] std::vector<HelpLine> help_lines(const std::string& name);

}  // namespace fabperf::drop_ins
