#include <fmt/format.h>

#include "bench/mesh/agent.h"
#include "bench/mesh/root_channel.h"
#include "common/signals.h"
#include "common/text.h"
#include "tools/fabperf/commands.h"
#include "tools/fabperf/ending.h"
#include "tools/fabperf/mesh_flags.h"
#include "tools/fabperf/mesh_summary.h"
#include "tools/terminal/console.h"

namespace fabperf {
namespace {

/// Where rank 0 writes. Making one checks that it can, before any rank has done anything.
struct MeshOutputs {
  MeshOutputs(const MeshFlags& flags, const mesh::Job& job)
      : result(flags.output.json_path, !flags.output.no_save),
        good(flags.good_hosts, false, "--good-hosts"),
        bad(flags.bad_hosts, false, "--bad-hosts") {
    std::map<Path, const char*> taken{{std::filesystem::weakly_canonical(Path(".") / job.pairs_file), "--pairs"}};
    for (const auto& [flag, path] : {std::pair{"--json", flags.output.json_path},
                                     {"--good-hosts", flags.good_hosts},
                                     {"--bad-hosts", flags.bad_hosts}}) {
      if (!path.empty() && path != "/dev/null") {
        if (const auto [first, is_new] = taken.try_emplace(std::filesystem::weakly_canonical(Path(".") / path), flag);
            !is_new) {
          throw usage_error(fmt::format("{} and {} both name {}", first->second, flag, path),
                            "give each a file of its own");
        }
      }
    }
  }

  Store result;
  Store good;
  Store bad;
};

Author host_list(const Json& hosts) {
  return [hosts](const Emit& emit) {
    std::ranges::for_each(hosts, [&](const Json& host) { emit(as_text(host) + "\n"); });
  };
}

Exit conduct(mesh::Coordinator& conductor, OutputFlags flags, MeshOutputs& outputs) {
  // An earlier run's lists must not pass for this one's, however it ends.
  outputs.good.checkpoint(host_list(Json::array()), true);
  outputs.bad.checkpoint(host_list(Json::array()), true);
  const std::optional<Problem> problem = conductor.run(outputs.result);
  console::clear_progress();

  flags.quiet = flags.quiet || outputs.good.takes_standard_output() || outputs.bad.takes_standard_output();
  Ending ending(flags, outputs.result, problem);
  // Saved first, because a launcher that is ending the job does not wait long.
  ending.save_now(conductor.author());
  const Json overview = conductor.overview();
  ending.attempt([&] { outputs.good.save(host_list(overview.at("good_hosts"))); });
  ending.attempt([&] { outputs.bad.save(host_list(overview.at("bad_hosts"))); });
  ending.print([&] { print_mesh(conductor); });
  if (const auto missed = conductor.missed_marks()) {
    console::show(*missed);
    ending.note(Exit::missed);
  }
  if (problem) {
    console::show(*problem);
  }
  return ending.finish();
}

Exit lead(const MeshFlags& flags, const mesh::Job& job, mesh::Relay* relay, const std::vector<std::string>& command) {
  mesh::RootChannel post(relay, job.plan.timeout);
  Exit exit = Exit::ok;
  bool is_whole = true;
  try {
    MeshOutputs outputs(flags, job);
    MeshProgress progress(job, flags.output.quiet);
    mesh::Coordinator conductor(job, post, command, progress);
    exit = conduct(conductor, flags.output, outputs);
    is_whole = conductor.has_every_rank();
  } catch (...) {
    const Problem problem = current_problem();
    console::show(problem);
    exit = problem.exit;
    is_whole = problem.code != "rank_lost";
  }
  post.dismiss(is_whole && !signals::stop_requested(), exit);
  return exit;
}

Exit run_mesh(const MeshFlags& flags, const std::vector<std::string>& command) {
  const mesh::Job job = flags.job();
  const std::optional<mesh::Launch> launch = mesh::Launch::find();
  if (!launch && job.pattern != mesh::Pattern::loopback) {
    throw usage_error(
        fmt::format("--pattern {} needs several ranks, and no launcher started this", job.pattern_name()),
        "run `mpirun -n N fabperf mesh` or `srun fabperf mesh`, or check this host alone with --pattern loopback");
  }
  signals::catch_stop_requests();
  raise_soft_limits();
  if (launch && !flags.keeps_binding && !job.plan.no_pin) {
    mesh::lift_cpu_binding();
  }
  if (!launch || launch->ranks == 1U) {
    return lead(flags, job, nullptr, command);
  }
  mesh::Relay relay(*launch, job.plan.timeout);
  if (relay.rank() == 0) {
    return lead(flags, job, &relay, command);
  }
  try {
    mesh::run_agent(relay.channel(), job.plan.timeout);
  } catch (const Error& error) {
    // Rank 0 says so for all.
    if (signals::stop_requested() && error.problem().code == "interrupted") {
      return error.problem().exit;
    }
    throw;
  }
  relay.leave();
  // The job's exit code is rank 0's.
  return Exit::ok;
}

}  // namespace

Runner declare_mesh(CLI::App& command) {
  const auto flags = std::make_shared<MeshFlags>();
  flags->declare(command);
  return [flags](const std::vector<std::string>& words) { return run_mesh(*flags, words); };
}

void let_rank_zero_complain() {
  if (const auto launch = mesh::Launch::find(); launch && launch->rank != 0) {
    std::this_thread::sleep_for(std::chrono::seconds(3));
  }
}

}  // namespace fabperf
