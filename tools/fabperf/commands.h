#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>
#include <vector>

#include "common/error.h"

namespace fabperf {

/// Runs a command whose flags have been read. It gets the whole command line, and may throw for `main` to show.
using Runner = std::function<Exit(const std::vector<std::string>&)>;

// Each adds its flags to the command.
[[nodiscard]] Runner declare_bandwidth(CLI::App& command);
[[nodiscard]] Runner declare_latency(CLI::App& command);
[[nodiscard]] Runner declare_setup(CLI::App& command);
[[nodiscard]] Runner declare_serve(CLI::App& command);
[[nodiscard]] Runner declare_devices(CLI::App& command);
[[nodiscard]] Runner declare_doctor(CLI::App& command);
[[nodiscard]] Runner declare_run(CLI::App& command);
[[nodiscard]] Runner declare_compare(CLI::App& command);
[[nodiscard]] Runner declare_ab(CLI::App& command);
[[nodiscard]] Runner declare_export(CLI::App& command);
[[nodiscard]] Runner declare_report(CLI::App& command);
[[nodiscard]] Runner declare_mesh(CLI::App& command);

/// Every rank of a mesh finds the same fault in its flags. The others wait here, so that the launcher has usually ended
/// them before they say it too.
void let_rank_zero_complain();

/// The process that `serve` starts for an admitted client.
[[nodiscard]] Exit admitted_service();
/// The other end of a run with no HOST.
[[nodiscard]] Exit local_service();

}  // namespace fabperf
