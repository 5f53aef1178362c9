#include "bench/control/token.h"
#include "common/signals.h"
#include "results/reader.h"
#include "tools/fabperf/commands.h"
#include "tools/fabperf/console.h"
#include "tools/fabperf/ending.h"
#include "tools/fabperf/shared_flags.h"
#include "tools/fabperf/summary.h"
#include "tools/fabperf/table.h"

namespace fabperf {

namespace {

Exit measure(const Plan& plan, const Destination& destination, const OutputFlags& flags,
             const std::vector<std::string>& command) {
  Store store(flags.json_path, !flags.no_save);
  const auto talkative = store.takes_standard_output() ? Table::Verbosity::warnings : Table::Verbosity::everything;
  const auto verbosity = flags.quiet ? Table::Verbosity::silent : talkative;

  signals::catch_stop_requests();
  Document document = start_document(plan, command);
  Table table(plan, document, destination.server.has_value(), verbosity);
  const std::optional<Problem> problem = run_plan(plan, destination, document, store, table);

  Ending ending(flags, store, problem);
  ending.attempt([&] { table.finish(); });
  if (problem) {
    console::show(*problem, table.where(*problem));
  }
  ending.attempt([&] {
    const Stored result = read_back_summaries(document);
    ending.print([&] { print_plots(result); });
    ending.note(show_missed_marks(result) ? Exit::missed : Exit::ok);
  });
  return ending.save(document.author());
}

Runner declare_test(CLI::App& command, Test test) {
  struct Flags {
    HostFlags host;
    PlanFlags plan;
    OutputFlags output;
  };
  const auto flags = std::make_shared<Flags>();
  flags->plan.declare(command);
  flags->host.declare(command);
  flags->output.declare(command);
  return [flags, test](const std::vector<std::string>& words) {
    Plan plan(test);
    flags->plan.apply_to(plan);
    settle(plan);
    return measure(plan, flags->host.destination(), flags->output, words);
  };
}

}  // namespace

Runner declare_bandwidth(CLI::App& command) { return declare_test(command, Test::bandwidth); }

Runner declare_latency(CLI::App& command) { return declare_test(command, Test::latency); }

}  // namespace fabperf
