#pragma once

#include "bench/plan/plan.h"
#include "common/json_fwd.h"

namespace fabperf {

struct PerftestCase {
  const char* program;
  Test test;
  Op op;
  std::uint64_t size;
  std::uint64_t iterations;
};

inline constexpr std::array<PerftestCase, 4> perftest_cases{{
    {"ib_write_bw", Test::bandwidth, Op::write, 65536, 5000},
    {"ib_write_bw", Test::bandwidth, Op::write, 8, 50'000},
    {"ib_send_lat", Test::latency, Op::send, 8, 1000},
    {"ib_read_lat", Test::latency, Op::read, 8, 1000},
}};

struct PerftestRun {
  std::vector<std::string> command;  ///< The server's. The client's adds the address.
  std::optional<double> figure;      ///< Messages a second, or the typical latency in nanoseconds.
  std::string error;                 ///< Why there is no figure.
  std::string output;                ///< The client's, then the server's if there is no figure.
};

/// One of perftest's own programs.
struct Perftest {
  /// The first on PATH that is not a drop-in of any fabperf.
  [[nodiscard]] static std::optional<Perftest> find(const std::string& name);

  /// Runs a server and a client in loopback, on the port and the GID in a fabperf case's `settings`. Both have ended
  /// when it returns, which is by `timeout` or at a stop request.
  [[nodiscard]] PerftestRun run(const PerftestCase& test, const Json& settings, Duration timeout) const;

  std::string path;
  std::string version;
};

}  // namespace fabperf
