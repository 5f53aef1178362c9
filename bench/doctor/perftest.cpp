#include "bench/doctor/perftest.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cerrno>
#include <sstream>

#include "common/files.h"
#include "common/json.h"
#include "common/process.h"
#include "common/signals.h"
#include "common/socket.h"
#include "common/text.h"

namespace fabperf {
namespace {

using namespace std::chrono_literals;

/// A running program whose output is kept.
class CapturedProgram {
 public:
  explicit CapturedProgram(const std::vector<std::string>& command) : child_(command, output_) {}

  /// Returns its status. Gives up at the deadline, at a stop request, or once `is_done` holds.
  std::optional<int> wait(
      Deadline deadline, const std::function<bool()>& is_done = [] { return false; }) {
    std::optional<int> status;
    while (!status && Steady::now() < deadline && !signals::stop_requested() && !is_done()) {
      status = child_.wait_until(Steady::now() + 10ms);
    }
    return status;
  }

  [[nodiscard]] std::string output() const {
    return read_file(fmt::format("/proc/self/fd/{}", output_.get())).value_or("");
  }

 private:
  Fd output_{memfd_create("output", MFD_CLOEXEC)};
  Child child_;
};

/// perftest's client does not retry, and its server would take a trial connection for the client.
bool has_tcp_listener(std::uint16_t port) {
  const auto lists = [&](const char* table, int address_digits) {
    const std::string row = fmt::format(":{:04X} {:0{}}:0000 0A", port, 0, address_digits);
    return read_file(table, 1U << 20U).value_or("").find(row) != std::string::npos;
  };
  return lists("/proc/net/tcp", 8) || lists("/proc/net/tcp6", 32);
}

/// The fifth column of the row for this size: MsgRate[Mpps], or t_typical[usec].
std::optional<double> perftest_figure(const std::string& output, const PerftestCase& test) {
  for (const std::string_view line : split(output, '\n')) {
    std::array<double, 5> row{};
    std::istringstream words{std::string(line)};
    if (words >> row[0] >> row[1] >> row[2] >> row[3] >> row[4] && row[0] == static_cast<double>(test.size) &&
        row[4] > 0) {
      return row[4] * (test.test == Test::bandwidth ? 1e6 : 1e3);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Perftest> Perftest::find(const std::string& name) {
  const std::string folders = environment("PATH");
  for (const std::string_view folder : split(folders, ':')) {
    const Path path = Path(folder) / name;
    if (access(path.c_str(), X_OK) != 0) {
      continue;
    }
    // A drop-in may be a link, a copy or a script, and from any release. Each names fabperf in its version.
    CapturedProgram program({path, "--version"});
    program.wait(Steady::now() + grace(10s));
    if (const std::string version(trim(program.output())); version.find("fabperf") == std::string::npos) {
      return Perftest{path, version};
    }
  }
  return std::nullopt;
}

PerftestRun Perftest::run(const PerftestCase& test, const Json& settings, Duration timeout) const {
  const Deadline deadline = Steady::now() + timeout;
  const std::uint16_t port = local_name(listen_on("127.0.0.1", 0).front().get()).port;
  PerftestRun run;
  // -F: a CPU that changes its frequency is no reason to stop.
  run.command = {path, "-F",
                 "-d", text_at(settings, "device"),
                 "-i", text_at(settings, "port"),
                 "-p", std::to_string(port),
                 "-s", std::to_string(test.size),
                 "-n", std::to_string(test.iterations)};
  if (const std::string index = text_at(settings, "gid_index"); !index.empty()) {
    run.command.insert(run.command.end(), {"-x", index});
  }
  CapturedProgram server(run.command);
  std::optional<int> status = server.wait(deadline, [&] { return has_tcp_listener(port); });
  if (!status && has_tcp_listener(port)) {
    std::vector<std::string> command = run.command;
    command.emplace_back("127.0.0.1");
    CapturedProgram client(command);
    status = client.wait(deadline);
    run.output = client.output();
  }
  run.figure = status == 0 ? perftest_figure(run.output, test) : std::nullopt;
  server.wait(Steady::now() + 1s);
  if (!run.figure) {
    run.output += server.output();
    run.error = status                      ? describe_status(*status) + " and gave no figure"
                : signals::stop_requested() ? "was interrupted"
                                            : "did not finish in " + format_duration(timeout);
  }
  return run;
}

}  // namespace fabperf
