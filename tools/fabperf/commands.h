#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bench/control/protocol.h"
#include "bench/plan.h"
#include "common/error.h"

// The commands, after their flags have been read. Each may throw an Error for `main` to show.

namespace fabperf {

struct MeasureFlags {
  std::string host;
  std::string token_file;
  std::string json_path;
  bool no_save = false;
  bool quiet = false;
};

/// `bw` and `lat`.
[[nodiscard]] Exit measure_command(const Plan& plan, const MeasureFlags& flags,
                                   const std::vector<std::string>& command);

struct ServeFlags {
  std::string bind;
  std::uint16_t port = default_port;
  std::string token_file;
  bool no_auth = false;
  bool once = false;
};

[[nodiscard]] Exit serve_command(const ServeFlags& flags);

/// The process that `serve` starts for an admitted client.
[[nodiscard]] Exit admitted_service();

/// The other end of a run with no HOST.
[[nodiscard]] Exit local_service();

/// `json_path` is empty for the table, "-" for standard output, or a file.
[[nodiscard]] Exit devices_command(const std::string& json_path);

}  // namespace fabperf
