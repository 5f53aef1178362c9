#include "bench/control/token.h"
#include "common/signals.h"
#include "tools/fabperf/commands.h"
#include "tools/fabperf/console.h"
#include "tools/fabperf/table.h"

namespace fabperf {

Exit measure_command(const Plan& plan, const MeasureFlags& flags, const std::vector<std::string>& command) {
  Destination destination{std::nullopt, flags.token_file};
  if (!flags.host.empty()) {
    destination.server = HostPort::parse(flags.host, default_port);
  }
  if (!flags.token_file.empty()) {
    static_cast<void>(find_token(flags.token_file));
  }
  Store store(flags.json_path, !flags.no_save);
  const auto talkative = store.takes_standard_output() ? Table::Verbosity::warnings : Table::Verbosity::everything;
  const auto verbosity = flags.quiet ? Table::Verbosity::silent : talkative;

  signals::catch_stop_requests();
  Document document = start_document(plan, command);
  Table table(plan, document, destination.server.has_value(), verbosity);
  const std::optional<Problem> problem = run_plan(plan, destination, document, store, table);

  // Each of the last steps is tried whatever happened to the others, and the first failure gives the exit code.
  Exit exit = problem ? problem->exit : Exit::ok;
  const auto attempt = [&](auto step) {
    try {
      step();
    } catch (const Error& error) {
      console::show(error.problem());
      exit = exit == Exit::ok ? error.problem().exit : exit;
    }
  };
  attempt([&] { table.finish(); });
  if (problem) {
    console::show(*problem, table.where(*problem));
  }
  attempt([&] {
    if (const auto warning = store.save(document.author())) {
      console::show(*warning);
    }
  });
  attempt([&] {
    if (verbosity == Table::Verbosity::everything && !store.saved_file().empty()) {
      console::print("saved: " + store.saved_file().string());
    }
  });
  return exit;
}

}  // namespace fabperf
