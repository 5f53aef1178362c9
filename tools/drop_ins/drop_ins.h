#pragma once

#include <string>
#include <utility>
#include <vector>

namespace fabperf::drop_ins {

/// The stock programs that fabperf can replace.
[[nodiscard]] const std::vector<std::string>& names();

/// The stock name that `program` starts with (`ib_write_bw` for `ib_write_bw_gdr`), or "".
[[nodiscard]] std::string recognise(const std::string& program);

/// Its arguments are `command` from `first` on. Returns 0, or 1 for any failure.
[[nodiscard]] int run(const std::string& name, const std::vector<std::string>& command, std::size_t first);

/// A flag as --help spells it, and what it does.
using HelpLine = std::pair<std::string, std::string>;
[[nodiscard]] std::vector<HelpLine> help_lines(const std::string& name);

}  // namespace fabperf::drop_ins
