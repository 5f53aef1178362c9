#include "bench/doctor/bundle.h"

#include <fmt/format.h>

#include <map>

#include "bench/control/client.h"
#include "bench/doctor/perftest.h"
#include "bench/plan/defaults.h"
#include "bench/plan/options.h"
#include "common/signals.h"
#include "common/text.h"
#include "transports/capabilities.h"

namespace fabperf {
namespace {

struct BundledRun {
  std::optional<Problem> problem;
  Json result;  ///< As --json would write it. Null if the run did not start.
};

BundledRun run_for_bundle(Plan plan, const Destination& destination) {
  try {
    complete_plan(plan);
    ResultBuilder result = start_result(plan, {});
    Store nowhere("", false);
    Observer silent;
    const auto problem = run_plan(plan, destination, result, nowhere, silent);
    std::string text;
    result.write([&](std::string_view piece) { text += piece; });
    return {problem, Json::parse(text)};
  } catch (const Error& error) {
    return {error.problem(), nullptr};
  }
}

void throw_if_stopped() {
  if (signals::stop_requested()) {
    throw signals::interruption();
  }
}

/// Whether a device, a path or a server said beforehand that it does not offer this.
bool is_refusal(const Problem& problem, const TrialPath& path) {
  return problem.exit == Exit::usage || problem.code == "unsupported" || problem.code == "device_limit" ||
         problem.code == "server_limit" || problem.code == "backend_missing" ||
         (problem.code == "no_address" && path.has_optional_rdma_cm);
}

Plan verified_plan(Plan plan, Test test, Op op) {
  plan.test = test;
  plan.op = op;
  plan.op_is_given = true;
  plan.sizes = is_atomic(op) ? std::vector{atomic_bytes} : std::vector<std::uint64_t>{8, 65536};
  // Enough to wrap the queues several times, with buffers that fit the usual limit on locked memory.
  plan.depth = plan.streams() ? 16 : 1;
  plan.iterations = plan.streams() ? 100 : 20;
  plan.warmup = Duration(0);
  plan.verify = true;
  return plan;
}

/// "verbs on mlx5_0:1, --post-api list"
std::string title_of(const Plan& plan) {
  std::string title = plan.transport + (plan.request.provider.empty() ? "" : " " + plan.request.provider);
  title += plan.client.device.empty() ? "" : " on " + plan.client.device;
  title += plan.client.port == 0 ? "" : fmt::format(":{}", plan.client.port);
  return title + (plan.request.post_api.empty() ? "" : ", --post-api " + plan.request.post_api);
}

std::string os_name() {
  const std::string text = read_file("/etc/os-release").value_or("");
  for (const std::string_view line : split(text, '\n')) {
    if (const auto parts = split(line, '"'); line.starts_with("PRETTY_NAME=\"")) {
      return std::string(parts.at(1));
    }
  }
  return "";
}

/// Runs one test with both tools. Puts their figures and their output in `entry`.
Finding compare_one(const PerftestCase& test, const Perftest& program, Plan plan, Json& entry) {
  plan.test = test.test;
  plan.op = test.op;
  plan.sizes = {test.size};
  plan.iterations = test.iterations;
  const std::string name = fmt::format("{} -s {}", test.program, test.size);
  BundledRun ours = run_for_bundle(plan, {});
  entry["result"] = std::move(ours.result);
  if (ours.problem) {
    return {Finding::Level::fault, ours.problem->code,
            fmt::format("fabperf's side of {} failed: {}", name, ours.problem->message), ours.problem->hint};
  }
  const Json& measured = entry.at("result").at("cases").at(0);
  const Json& summary = measured.at("summary");
  const double figure =
      plan.streams() ? number_at(summary, "messages_per_s") : number_at(summary.at("latency_ns"), "p50");
  const PerftestRun theirs = program.run(test, measured.at("settings"), 3 * plan.timeout);
  entry.update({{"metric", plan.streams() ? "messages_per_s" : "latency_p50_ns"},
                {"fabperf", figure},
                {"perftest", or_null(theirs.figure)},
                {"command", theirs.command},
                {"output", theirs.output},
                {"error", or_null(theirs.error)}});
  if (!theirs.figure) {
    return {Finding::Level::warning, "perftest_failed", fmt::format("{} {}", name, theirs.error),
            "read its output in the bundle"};
  }
  const double unit = plan.streams() ? 1e6 : 1e3;
  return {Finding::Level::ok, "perftest",
          fmt::format("{0}: perftest {1:.3g} {3}, fabperf {2:.3g} {3}", name, *theirs.figure / unit, figure / unit,
                      plan.streams() ? "M messages/s" : "us"),
          ""};
}

}  // namespace

Bundle::Bundle(Json& report, std::function<void()> checkpoint) : report_(report), checkpoint_(std::move(checkpoint)) {
  // The status is true if the process is killed.
  report_.update({{"schema", "fabperf.bundle/1"},
                  {"status", "interrupted"},
                  {"started_at", start_head({}, {}).started_at},
                  {"devices", nullptr},
                  {"runs", Json::array()},
                  {"perftest", Json::array()}});
  report_["host"]["os"] = or_null(os_name());
}

void Bundle::describe_devices(const Inventory& inventory) {
  Json& devices = report_["devices"] = inventory.json;
  for (Json& port : devices.at("ports")) {
    port["board_id"] = or_null(read_line(Path(text_at(port, "sysfs")) / "board_id"));
  }
}

Findings Bundle::verify(const TrialPath& path, const Destination& destination) {
  const bool has_post_apis = capabilities_of(path.plan.transport).takes_qp_options;
  Findings findings;
  Plan plan = path.plan;
  for (const std::string_view api :
       has_post_apis ? split(find_option("post-api")->value_name, '|') : std::vector<std::string_view>{""}) {
    plan.request.post_api = api;
    std::ranges::move(verify_post_api(path, plan, destination), std::back_inserter(findings));
  }
  return findings;
}

Findings Bundle::verify_post_api(const TrialPath& path, const Plan& base, const Destination& destination) {
  const Problem no_address =
      machine_error("no_address", "rdma_cm needs an IP address, and the port has none", "").problem();
  std::map<std::string, std::pair<Problem, std::vector<std::string>>> runs_by_reason;
  unsigned passed = 0;
  for (const Op op : all_ops) {
    for (const Test test : {Test::bandwidth, Test::latency}) {
      BundledRun run = path.lacks_address ? BundledRun{no_address, nullptr}
                                          : run_for_bundle(verified_plan(base, test, op), destination);
      const char* outcome = "passed";
      if (run.problem) {
        outcome = signals::stop_requested() ? "interrupted" : is_refusal(*run.problem, path) ? "refused" : "failed";
        found_corruption_ |= run.problem->exit == Exit::corrupt;
        auto& [problem, names] = runs_by_reason[run.problem->message];
        problem = *run.problem;
        names.push_back(fmt::format("{}/{}", name_of(test), name_of(op)));
      } else {
        ++passed;
      }
      report_["runs"].push_back({{"transport", base.transport},
                                 {"provider", or_null(base.request.provider)},
                                 {"device", or_null(base.client.device)},
                                 {"port", base.client.port == 0 ? Json() : Json(base.client.port)},
                                 {"post_api", or_null(base.request.post_api)},
                                 {"test", name_of(test)},
                                 {"op", name_of(op)},
                                 {"outcome", outcome},
                                 {"error", run.problem ? describe(*run.problem) : Json()},
                                 {"result", std::move(run.result)}});
      throw_if_stopped();
      checkpoint_();
    }
  }
  Findings findings;
  if (passed != 0) {
    findings.push_back({Finding::Level::ok, "verified",
                        fmt::format("{}: {} of {} runs passed", title_of(base), passed, 2 * all_ops.size()), ""});
  }
  for (const auto& [reason, runs] : runs_by_reason) {
    const auto& [problem, names] = runs;
    const bool is_refused = is_refusal(problem, path);
    findings.push_back(
        {is_refused ? Finding::Level::note : Finding::Level::fault, problem.code,
         fmt::format("{}: {} {}: {}", title_of(base), names.size() == 2 * all_ops.size() ? "every run" : join(names),
                     is_refused ? "refused" : "failed", reason),
         is_refused ? "" : problem.hint});
  }
  return findings;
}

Findings Bundle::compare_with_perftest(const std::vector<TrialPath>& paths) {
  const auto path = std::ranges::find(paths, "verbs", [](const TrialPath& each) { return each.plan.transport; });
  if (path == paths.end()) {
    return {{Finding::Level::note, "no_perftest_port", "no active port runs verbs, so perftest was not compared", ""}};
  }
  Plan plan = path->plan;
  plan.server = plan.client;
  Findings findings;
  std::vector<std::string> missing;
  for (const PerftestCase& test : perftest_cases) {
    if (const auto program = Perftest::find(test.program)) {
      Json& entry = report_["perftest"].emplace_back(
          Json{{"program", program->path}, {"version", program->version}, {"size_bytes", test.size}});
      findings.push_back(compare_one(test, *program, plan, entry));
      checkpoint_();
    } else if (std::ranges::count(missing, test.program) == 0) {
      missing.emplace_back(test.program);
    }
    throw_if_stopped();
  }
  if (!missing.empty()) {
    findings.push_back({Finding::Level::note, "no_perftest", "PATH has no stock " + join(missing) + " to compare with",
                        "install the package perftest; fabperf's own drop-ins do not count"});
  }
  return findings;
}

}  // namespace fabperf
