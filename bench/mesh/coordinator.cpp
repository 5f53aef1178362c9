#include "bench/mesh/coordinator.h"

#include <fmt/format.h>

#include "bench/plan/options.h"
#include "common/text.h"
#include "results/gate/statistics.h"
#include "results/mesh/findings.h"

namespace fabperf::mesh {
namespace {

// Up to here every round is saved at once. Beyond, saving them all would take longer than running them.
constexpr std::uint64_t small_document_bytes = std::uint64_t{16} << 20U;

RoleWords role_words(const Plan& plan) {
  if (!plan.streams() || plan.bidirectional || plan.mix || is_atomic(plan.op)) {
    return {"initiating", "answering"};
  }
  return plan.op == Op::read ? RoleWords{"receiving", "sending"} : RoleWords{"sending", "receiving"};
}

Json described_plan(const Job& job) {
  Json plan = plan_to_json(job.plan);
  plan["pattern"] = job.pattern_name();
  if (job.sample != 0) {
    plan.update({{"sample", job.sample}, {"seed", job.seed}});
  }
  return plan;
}

}  // namespace

Coordinator::Coordinator(const Job& job, RankChannel& post, const std::vector<std::string>& command,
                         Spectator& spectator)
    : job_(job),
      spectator_(spectator),
      document_(command, described_plan(job)),
      crowd_(job, post, [this](const Problem& warning) { warn(warning); }),
      rounds_(schedule(job, crowd_.roster())),
      book_(crowd_.roster().ends, identify_cases(job.plan)),
      totals_(job.plan.sizes.size()) {}

void Coordinator::warn(Problem warning) {
  // Either end may be any host, so the message says which it was.
  warning.side = "client";
  if (document_.add_warning(warning)) {
    spectator_.on_warning(warning);
  }
}

std::optional<Problem> Coordinator::run(Store& store) {
  std::optional<Problem> problem;
  try {
    spectator_.on_start(crowd_.roster(), rounds_);
    std::ranges::for_each(crowd_.roster().warnings, [&](const Problem& warning) { warn(warning); });
    store.checkpoint_eagerly();
    store.checkpoint(author(), true);
    crowd_.welcome();
    run_rounds(store);
  } catch (...) {
    problem = current_problem();
  }
  diagnose(problem);
  problem = problem ? problem : gravest_failure();
  if (problem && problem->side.empty()) {
    problem->side = "client";
  }
  document_.finish(problem);
  return problem;
}

void Coordinator::run_rounds(Store& store) {
  for (const Round& round : rounds_) {
    for (Outcome& outcome : crowd_.run(round)) {
      book_.add(outcome.trial.pair, rounds_done_, outcome.records, outcome.trial.problem.get());
      for (std::size_t size = 0; size < totals_.size() && !outcome.trial.problem; ++size) {
        totals_[size][0] += outcome.records[size].value;
        totals_[size][1] += outcome.records[size].messages_per_s;
      }
      trials_.push_back(std::move(outcome.trial));
    }
    ++rounds_done_;
    store.checkpoint(author(), book_.bytes() < small_document_bytes || rounds_done_ == rounds_.size());
    spectator_.on_round(rounds_done_, rounds_.size());
  }
}

void Coordinator::diagnose(std::optional<Problem>& problem) {
  const std::vector<End>& ends = crowd_.roster().ends;
  const bool is_latency = !job_.plan.streams();
  const Norm norm = norm_of(ends, trials_, is_latency, job_.margin_percent.value_or(is_latency ? 50 : 10));
  std::vector<std::vector<Record>> records;
  const auto run_alone = [&](Retest& retest) {
    try {
      if (!problem) {
        spectator_.on_retest(ends[retest.trial.pair.from], ends[retest.trial.pair.to]);
        Outcome outcome = std::move(crowd_.run({retest.trial.pair}).front());
        retest.trial = std::move(outcome.trial);
        records.push_back(std::move(outcome.records));
      }
    } catch (...) {
      problem = current_problem();
    }
    return !problem;
  };
  const Inquiry inquiry =
      inquire(ends, trials_, norm, job_.most_retests.value_or(std::max<std::size_t>(ends.size(), 64)), run_alone);
  for (std::size_t index = 0; index < inquiry.retests.size(); ++index) {
    const Retest& retest = inquiry.retests[index];
    book_.add_retest(retest.origin,
                     std::array{"suspect", "control", "probe"}.at(static_cast<std::size_t>(retest.purpose)),
                     retest.poor, retest.trial.pair, records[index], retest.trial.problem.get());
  }
  diagnosis_ = {{"retests", inquiry.retests.size()}, {"fleet", fleet_figures(norm)}};
  diagnosis_.update(findings_of(ends, trials_, inquiry, role_words(job_.plan), !problem));
}

Json Coordinator::fleet_figures(const Norm& norm) const {
  Json sizes = Json::array();
  const std::vector<CaseIdentity> identities = identify_cases(job_.plan);
  for (std::size_t size = 0; size < norm.medians.size(); ++size) {
    Sample values;
    for (const Trial& trial : trials_) {
      if (!trial.problem) {
        values.push_back(trial.values[size]);
      }
    }
    Json figures = {{"size_bytes", identities[size].size_bytes},
                    {"median", norm.medians[size]},
                    {"bound", norm.bounds[size]},
                    {"fairness", fairness_figures(values)}};
    if (job_.loads_fabric() && !norm.is_latency) {
      // Across rails there is a round for each shift, and this is their mean.
      const auto rounds = static_cast<double>(rounds_done_);
      figures.update({{"total_gbps", totals_[size][0] / rounds}, {"total_messages_per_s", totals_[size][1] / rounds}});
    }
    sizes.push_back(std::move(figures));
  }
  return sizes;
}

std::optional<Problem> Coordinator::gravest_failure() const {
  const auto gravity = [](const Trial& trial) { return trial.problem ? trial.problem->exit : Exit::ok; };
  const auto gravest = std::ranges::max_element(trials_, {}, gravity);
  if (gravest == trials_.end() || !gravest->problem) {
    return std::nullopt;
  }
  const std::vector<End>& ends = crowd_.roster().ends;
  Problem problem = *gravest->problem;
  problem.message = fmt::format("{} of {} failed; from {} to {}: {}", text_at(overview(), "pairs_failed"),
                                counted(trials_.size(), "pair"), ends[gravest->pair.from].name,
                                ends[gravest->pair.to].name, problem.message);
  // Another rank's signal is not ours to exit with.
  problem.exit = problem.exit > Exit::corrupt ? Exit::peer : problem.exit;
  return problem;
}

std::optional<Problem> Coordinator::missed_marks() const {
  const auto missed = [](const Trial& trial) { return trial.miss != nullptr; };
  const auto first = std::ranges::find_if(trials_, missed);
  if (first == trials_.end()) {
    return std::nullopt;
  }
  const std::vector<End>& ends = crowd_.roster().ends;
  return Problem{Exit::missed, "missed_mark",
                 fmt::format("{} of {} missed a mark; from {} to {}, {}", std::ranges::count_if(trials_, missed),
                             counted(trials_.size(), "pair"), ends[first->pair.from].name, ends[first->pair.to].name,
                             *first->miss),
                 "", ""};
}

Json Coordinator::overview() const {
  Json mesh = {
      {"pattern", job_.pattern_name()},
      {"metric", job_.plan.streams() ? "bandwidth_gbps" : "latency_p50_ns"},
      {"ranks", crowd_.roster().ends_of.size()},
      {"rounds", rounds_.size()},
      {"rounds_done", rounds_done_},
      {"pairs_done", trials_.size()},
      {"pairs_failed", std::ranges::count_if(trials_, [](const Trial& trial) { return trial.problem != nullptr; })}};
  mesh.update(diagnosis_);
  return mesh;
}

Author Coordinator::author() const {
  return [this](const Emit& emit) {
    Json head = document_.head();
    Json machines = Json::array();
    for (const End& end : crowd_.roster().ends) {
      machines.push_back({{"name", end.name}, {"peer", end.peer}, {"rank", end.rank}, {"rail", end.device}});
      machines.back().update(end.machine);
    }
    for (std::size_t role = 0; role < end_names.size(); ++role) {
      head[end_names.at(role)] = machines.at(rounds_.front().front().end(role));
    }
    head["mesh"] = overview();
    head["shared_settings"] = book_.shared_settings();
    head["machines"] = std::move(machines);
    book_.write(head, emit);
  };
}

}  // namespace fabperf::mesh
