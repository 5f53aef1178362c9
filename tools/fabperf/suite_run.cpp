#include "tools/fabperf/suite_run.h"

#include <fmt/format.h>

#include <set>

#include "bench/suite/plan_file.h"
#include "common/secrets.h"
#include "common/signals.h"
#include "common/text.h"
#include "results/io/reader.h"
#include "results/tables.h"
#include "tools/fabperf/ending.h"
#include "tools/fabperf/progress.h"
#include "tools/fabperf/summary.h"
#include "tools/terminal/console.h"

namespace fabperf {
namespace {

Exit list_cases(const SuiteRun& run, double total_s, Store& store) {
  std::vector<std::vector<std::string>> rows{{"case", "runs", "length", "marks"}};
  Json listed = Json::array();
  bool has_counts = false;
  for (const SuiteCase& entry : run.suite.cases) {
    const Plan plan = plan_from(entry.typed);
    std::string marks;
    for (const auto& [name, text] : entry.typed) {
      marks += name != "test" && find_option(name)->stays_here ? fmt::format("{}={} ", name, text) : "";
    }
    has_counts = has_counts || plan.iterations;
    rows.push_back({entry.name, std::to_string(plan.repeat * run.variants.size()),
                    plan.duration ? format_duration(*plan.duration) : counted(plan.iterations.value_or(0), "message"),
                    marks});
    if (store.takes_standard_output()) {
      listed.push_back({{"name", entry.name}, {"plan", plan_to_json(plan)}});
    }
  }
  // A file named for the result is left as it is: it may be last night's.
  if (store.takes_standard_output()) {
    store.save([&](const Emit& emit) { emit(to_text({{"estimated_s", total_s}, {"cases", listed}}, 2) + "\n"); });
  } else {
    console::print_columns(rows, true);
    console::print(fmt::format("{}, {} {}", counted(run.suite.cases.size(), "case"), has_counts ? "at least" : "about",
                               format_wait(total_s)));
  }
  return Exit::ok;
}

/// The rule is fixed beforehand: each regression is measured once more, and never again.
std::optional<Problem> retest(const SuiteRun& run, const SuiteFlags& flags, std::uint64_t seed,
                              Comparison& comparison) {
  std::set<std::string> regressed;
  for (const ComparedCase& compared : comparison.cases) {
    if (compared.verdict == Verdict::regressed) {
      regressed.insert(compared.name);
    }
  }
  if (regressed.empty() || signals::stop_requested()) {
    return std::nullopt;
  }
  std::vector<SuiteCase> suspects = run.suite.cases;
  std::erase_if(suspects, [&](const SuiteCase& entry) { return !regressed.contains(entry.name); });
  Document fresh({}, Json::object());
  Progress progress(fresh, flags.output.quiet);
  progress.on_waiting(fmt::format("retesting {} on fresh repetitions", counted(suspects.size(), "regression")));
  Store nowhere("", false);
  auto problem = Campaign(suspects, run.variants, fresh).run(seed + 1, nowhere, progress);
  confirm(comparison, run.judge(read_back(fresh), flags.rules));
  return problem;
}

}  // namespace

void SuiteFlags::declare(CLI::App& command) {
  command.add_option("PLAN", plan_word, "A JSON file, or one of " + join(plan_names()))->required()->type_name("");
  plan.declare(command);
  host.declare(command);
  output.declare(command);
  add_filter(command, rules.filter);
  command.add_flag("--dry-run", dry_run, "List the cases and the time they will take");
  add_value(command, "--seed", "N", "Gives the order of the repetitions. Default: a random one, which is recorded",
            [this](const std::string& text) { seed = parse_count(text, 0, std::uint64_t{1} << 53U); });
}

Suite SuiteFlags::read() const {
  Suite suite = read_plan(plan_word, plan.given());
  const auto is_in_use = [&](const auto& flag) {
    return std::ranges::any_of(suite.cases, [&](const SuiteCase& entry) { return entry.typed.contains(flag.first); });
  };
  Typed used;
  std::ranges::copy_if(plan.given(), std::inserter(used, used.end()), is_in_use);
  std::erase_if(suite.cases, [&](const SuiteCase& entry) { return !rules.filter.picks(entry.name); });
  if (suite.cases.empty()) {
    throw usage_error("--filter matches no case of " + plan_word, "--dry-run without it lists their names");
  }
  if (const auto idle = std::ranges::find_if_not(used, is_in_use); idle != used.end()) {
    throw usage_error(fmt::format("--{} applies to no case that --filter picks", idle->first),
                      "leave it out, or widen the filter");
  }
  return suite;
}

void require_repetitions(const SuiteCase& entry, std::uint64_t fewest, std::size_t cases) {
  if (const unsigned repeat = plan_from(entry.typed).repeat; repeat < fewest) {
    throw usage_error(fmt::format("{} has {}, and among {} the rank test cannot find a regression with fewer than {}",
                                  entry.name, counted(repeat, "repetition"), counted(cases, "case"), fewest),
                      fmt::format("give --repeat {}; 20 is better", std::max<std::uint64_t>(fewest, 10)));
  }
}

Exit run_suite(const SuiteRun& run, const SuiteFlags& flags, const std::vector<std::string>& command) {
  refuse_overwrite("--json", flags.output.json_path, flags.plan_word);
  Store store(flags.output.json_path, !flags.output.no_save);
  Document document(command, run.suite.source);
  Campaign campaign(run.suite.cases, run.variants, document);
  for (std::size_t line = 0; !flags.output.quiet && line < run.preamble.size(); ++line) {
    (store.takes_standard_output() ? console::note : console::print)(run.preamble[line]);
  }
  if (flags.dry_run) {
    return list_cases(run, campaign.total_seconds(), store);
  }
  const std::uint64_t seed = flags.seed.value_or(std::stoull(random_hex(4), nullptr, 16));
  document.attach("seed", seed);
  for (const auto& item : run.attachments.items()) {
    document.attach(item.key(), item.value());
  }
  signals::catch_stop_requests();
  Progress progress(document, flags.output.quiet);
  const std::optional<Problem> problem = campaign.run(seed, store, progress);
  console::clear_progress();

  Ending ending(flags.output, store, problem);
  ending.attempt([&] {
    Stored result = read_back(document);
    std::optional<Comparison> comparison;
    if (run.judge) {
      comparison = run.judge(result, flags.rules);
      document.attach("comparison", *comparison);
      ending.attempt([&] { store.checkpoint(document.author(), true); });
      if (const auto trouble = retest(run, flags, seed, *comparison)) {
        ending.note(trouble->exit);
      }
      document.attach("comparison", *comparison);
    }
    ending.print([&] { comparison ? print_comparison(*comparison) : print_results(result); });
    ending.print([&] { print_plots(result); });
    ending.note(show_missed_marks(result) ? Exit::missed : Exit::ok);
    ending.note(comparison ? comparison->exit() : Exit::ok);
    if (comparison && comparison->exit() != Exit::ok && (flags.output.quiet || store.takes_standard_output())) {
      console::note("verdict: " + verdict_line(*comparison));
    }
  });
  if (problem) {
    console::show(*problem);
  }
  return ending.save(document.author());
}

}  // namespace fabperf
