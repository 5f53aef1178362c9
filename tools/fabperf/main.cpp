#include <fcntl.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <map>

#include "bench/backends.h"
#include "bench/control/service.h"
#include "bench/options.h"
#include "bench/stock/meeting.h"
#include "bench/worker/worker.h"
#include "common/host.h"
#include "common/text.h"
#include "tools/drop_ins/drop_ins.h"
#include "tools/fabperf/commands.h"
#include "tools/fabperf/console.h"
#include "tools/fabperf/manual.h"

namespace fabperf {
namespace {

/// The flags of `bw` or `lat`. CLI11 only splits the command line; the option table reads the values.
class MeasureCommand {
 public:
  MeasureCommand(CLI::App& app, Test test, const char* summary)
      : test_(test), command_(app.add_subcommand(name_of(test), summary)) {
    command_
        ->add_option("HOST", flags_.host,
                     "Where `fabperf serve` runs, as HOST or HOST:PORT. Default: start the other end here")
        ->type_name("");
    for (const Option& option : options()) {
      if (option.group.empty()) {
        continue;
      }
      const std::string flag = "--" + option.name;
      CLI::Option* added =
          option.value_name.empty()
              ? command_->add_flag(flag, option.help)->disable_flag_override()
              : command_->add_option(flag, texts_[option.name], option.help)->type_name(option.value_name);
      added->group(option.group);
    }
    command_
        ->add_option("--token-file", flags_.token_file,
                     "The server's token. Default: FABPERF_TOKEN, else ~/.config/fabperf/token")
        ->type_name("FILE")
        ->group("Other end");
    command_
        ->add_option("--json", flags_.json_path,
                     "Write the result here; - for standard output. Default: ~/.local/state/fabperf/runs/")
        ->type_name("FILE")
        ->group("Output");
    command_->add_flag("--no-save", flags_.no_save, "Keep no result in the default folder")->group("Output");
    command_->add_flag("--quiet", flags_.quiet, "Print only errors")->group("Output");
  }

  [[nodiscard]] bool chosen() const { return command_->parsed(); }

  [[nodiscard]] Exit run(const std::vector<std::string>& command) const {
    Plan plan(test_);
    for (const Option& option : options()) {
      if (!option.group.empty() && command_->count("--" + option.name) != 0) {
        apply(option, plan, option.value_name.empty() ? "true" : texts_.at(option.name));
      }
    }
    settle(plan);
    return measure_command(plan, flags_, command);
  }

 private:
  Test test_;
  CLI::App* command_;
  MeasureFlags flags_;
  std::map<std::string, std::string> texts_;
};

std::string version_text() {
  std::string text = fmt::format("fabperf {}", own_version());
  for (const Backend& backend : backends()) {
    text += fmt::format("\n{}: {}", backend.name,
                        backend.built() ? "built in" : fmt::format("off (built without {})", backend.needs));
  }
  return text;
}

std::string help_hint(const CLI::App& app) {
  const auto chosen = app.get_subcommands();
  return fmt::format("see `fabperf {}--help`", chosen.empty() ? "" : chosen.front()->get_name() + " ");
}

/// Names the first word that was not understood, and the nearest that would be.
[[noreturn]] void refuse_word(const CLI::App& app, const std::string& typed) {
  const auto chosen = app.get_subcommands();
  const std::string word = typed.substr(0, typed.find('='));
  const bool is_flag = word.starts_with('-');
  std::vector<std::string> known;
  for (const CLI::Option* option : (chosen.empty() ? &app : chosen.front())->get_options()) {
    known.push_back(option->get_name());
  }
  for (const CLI::App* command : app.get_subcommands([&](const CLI::App* /*any*/) { return chosen.empty(); })) {
    known.push_back(command->get_name());
  }
  if (chosen.empty()) {
    std::ranges::copy(drop_ins::names(), std::back_inserter(known));
  }
  const auto nearest = nearest_word(word, known);
  const char* kind = chosen.empty() ? "unknown command" : "unexpected argument";
  throw usage_error(fmt::format("{} '{}'", is_flag ? "unknown flag" : kind, word),
                    nearest ? fmt::format("did you mean {}?", *nearest) : help_hint(app));
}

/// Returns false if the command line only asked for help or the version.
bool parse(CLI::App& app, const std::vector<std::string>& command) {
  // An empty word is usually an unset shell variable, and must not quietly turn a remote run into a local one.
  for (std::size_t index = 1; index < command.size(); ++index) {
    if (command[index].empty() || (command[index].starts_with("--") && command[index].ends_with('='))) {
      throw usage_error(
          fmt::format("the argument after '{}' is empty", command[index - (command[index].empty() ? 1 : 0)]),
          "give it a value, or leave it out");
    }
  }
  try {
    app.parse(std::vector<std::string>(command.rbegin(), command.rend() - 1));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    if (app.remaining(true).empty()) {
      throw usage_error(error.what(), help_hint(app));
    }
  }
  if (const auto unknown = app.remaining(true); !unknown.empty()) {
    refuse_word(app, unknown.front());
  }
  if (app.get_subcommands().empty()) {
    throw usage_error("no command was given", "try `fabperf bw` or `fabperf lat`, or " + help_hint(app));
  }
  return true;
}

Exit run_command(const std::vector<std::string>& command) {
  CLI::App app("Bandwidth and latency benchmarks for RDMA fabrics.", "fabperf");
  app.set_version_flag("--version", version_text());
  app.footer("The stock programs, each with its own flags and output: fabperf NAME --help\n  " +
             join(drop_ins::names(), " "));
  app.allow_extras();
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(32);
  MeasureCommand bandwidth(app, Test::bandwidth, "Measure bandwidth and message rate");
  MeasureCommand latency(app, Test::latency, "Measure latency");

  ServeFlags serve_flags;
  std::string port = std::to_string(default_port);
  CLI::App* serve = app.add_subcommand("serve", "Wait for clients, which bring their own settings");
  serve->add_option("--bind", serve_flags.bind, "Listen on this address only. Default: all, IPv4 and IPv6")
      ->type_name("ADDRESS");
  serve->add_option("--port", port, "TCP port; 0 takes a free one. Default: " + port)->type_name("N");
  serve->add_flag("--once", serve_flags.once, "Exit after one client, with its run's exit code");
  CLI::Option* token_file = serve
                                ->add_option("--token-file", serve_flags.token_file,
                                             "Default: FABPERF_TOKEN, else ~/.config/fabperf/token, created if need be")
                                ->type_name("FILE");
  serve->add_flag("--no-auth", serve_flags.no_auth, "Admit anyone, with no token")->excludes(token_file);

  std::string inventory_path;
  CLI::App* devices = app.add_subcommand("devices", "List RDMA ports, their GIDs, and libfabric's providers");
  const CLI::Option* as_json =
      devices->add_option("--json", inventory_path, "Write JSON to FILE, or else to standard output")
          ->expected(0, 1)
          ->type_name("[FILE]");

  if (command.size() == 3 && command[1] == manual_command) {
    console::print_verbatim(command[2] == "fabperf" ? main_man_page(app) : drop_ins_man_page());
    return Exit::ok;
  }
  if (!parse(app, command)) {
    return Exit::ok;
  }
  if (serve->parsed()) {
    try {
      serve_flags.port = static_cast<std::uint16_t>(parse_count(port, 0, 65535));
    } catch (const Error& error) {
      throw usage_error("--port: " + error.problem().message, error.problem().hint);
    }
    return serve_command(serve_flags);
  }
  if (devices->parsed()) {
    return devices_command(as_json->count() != 0 && inventory_path.empty() ? "-" : inventory_path);
  }
  return (bandwidth.chosen() ? bandwidth : latency).run(command);
}

/// Undoes what a parent process may have left in a state that would break us.
void prepare_process() {
  // A closed standard stream must not come back as a socket or a result file.
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) {
      open("/dev/null", O_RDWR);
    }
  }
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
}

Exit dispatch(const std::vector<std::string>& command) {
  for (std::size_t word = 0; word < std::min<std::size_t>(command.size(), 2); ++word) {
    const std::string program = word == 0 ? Path(command[0]).filename().string() : command[1];
    if (const std::string name = drop_ins::recognise(program); !name.empty()) {
      return static_cast<Exit>(drop_ins::run(name, command, word + 1));
    }
  }
  const std::string role = command.size() == 2 ? command[1] : "";
  if (role == worker_command) {
    run_worker();
    return Exit::ok;
  }
  if (role == stock::lookout_command) {
    stock::run_lookout();
    return Exit::ok;
  }
  if (role == local_service_command) {
    return local_service();
  }
  return role == admitted_service_command ? admitted_service() : run_command(command);
}

}  // namespace
}  // namespace fabperf

int main(int argc, char** argv) {
  try {
    fabperf::prepare_process();
    return static_cast<int>(fabperf::dispatch({argv, argv + argc}));
  } catch (...) {
    const fabperf::Problem problem = fabperf::current_problem();
    fabperf::console::show(problem);
    return static_cast<int>(problem.exit);
  }
}
