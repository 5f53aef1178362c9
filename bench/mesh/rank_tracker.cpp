#include "bench/mesh/rank_tracker.h"

#include <fmt/format.h>

#include "bench/plan/options.h"
#include "common/secrets.h"
#include "common/signals.h"

namespace fabperf::mesh {
namespace {

constexpr unsigned deadlines_before_giving_up = 8;

bool cost_a_deadline(const Problem& problem) {
  return problem.code == "timeout" || problem.code == "peer_silent" || problem.code == "connect_failed" ||
         problem.code == "unreachable";
}

}  // namespace

RankTracker::RankTracker(const Job& job, RankChannel& post, std::function<void(const Problem&)> warn)
    : job_(job),
      post_(post),
      warn_(std::move(warn)),
      states_(post.ranks(), State::idle),
      counts_{post.ranks()},
      heard_at_(post.ranks()),
      roster_(job, gather_introductions()),
      servers_(post.ranks()),
      codecs_(post.ranks()),
      forms_(roster_.ends.size()) {}

void RankTracker::set_state(std::uint32_t rank, State state) {
  --counts_.at(static_cast<std::size_t>(std::exchange(states_[rank], state)));
  ++counts_.at(static_cast<std::size_t>(state));
}

std::vector<Json> RankTracker::gather_introductions() {
  std::vector<Json> introductions(post_.ranks());
  for (std::uint32_t rank = 0; rank < post_.ranks(); ++rank) {
    set_state(rank, State::busy);
  }
  await_ranks(long_patience(job_.plan.timeout),
              [&](std::uint32_t rank, Json& message) { introductions[rank] = std::move(message.at("introduction")); });
  if (const auto lost = std::ranges::find(states_, State::lost); lost != states_.end()) {
    throw peer_error("rank_lost", fmt::format("rank {} joined MPI, and then said nothing", lost - states_.begin()),
                     "its host may be frozen; leave it out");
  }
  return introductions;
}

void RankTracker::welcome() {
  const std::string secret = random_hex(32);
  for (std::uint32_t rank = 0; rank < post_.ranks(); ++rank) {
    Json message = {{"type", "welcome"}, {"plan", plan_to_json(job_.plan)}, {"secret", secret}};
    if (!roster_.addresses.empty()) {
      message["address"] = roster_.addresses[rank];
    }
    post_.send(rank, std::move(message));
    set_state(rank, State::busy);
  }
  await_ranks(job_.plan.timeout, [&](std::uint32_t rank, const Json& message) {
    servers_[rank] = text_at(message, "server");
    for (const std::uint32_t end : roster_.ends_of[rank]) {
      roster_.faults[end] = message.contains("problem") ? message.at("problem").get<Problem>() : roster_.faults[end];
    }
  });
}

void RankTracker::await_ranks(Duration patience, const std::function<void(std::uint32_t, Json&)>& take) {
  const auto count = [&](State state) { return counts_.at(static_cast<std::size_t>(state)); };
  std::ranges::fill(heard_at_, Steady::now());
  while (count(State::busy) + count(State::ready) != 0) {
    const bool may_start = count(State::busy) == 0;
    const bool beats = Steady::now() >= beat_at_;
    for (std::uint32_t rank = 0; (may_start || beats) && rank < post_.ranks(); ++rank) {
      if (may_start && states_[rank] == State::ready) {
        post_.send(rank, {{"type", "go"}});
        set_state(rank, State::busy);
      } else if (beats && states_[rank] != State::lost) {
        post_.send(rank, {{"type", "heartbeat"}});
      }
    }
    beat_at_ = beats ? Steady::now() + heartbeat_period(job_.plan.timeout) : beat_at_;
    std::optional<Json> message = post_.receive(beat_at_);
    if (signals::stop_requested()) {
      throw signals::interruption();
    }
    if (!message) {
      // Only with nothing left to read does silence mean anything.
      lose_silent_ranks(std::max<Duration>(patience, std::chrono::seconds(1)));
      continue;
    }
    const auto rank = message->at("from").get<std::uint32_t>();
    heard_at_.at(rank) = Steady::now();
    if (const Json& type = message->at("type"); type != "heartbeat" && states_[rank] != State::lost) {
      set_state(rank, type == "ready" ? State::ready : State::idle);
      if (states_[rank] == State::idle) {
        take(rank, *message);
      }
    }
  }
}

void RankTracker::lose_silent_ranks(Duration patience) {
  for (std::uint32_t rank = 0; rank < post_.ranks(); ++rank) {
    if (states_[rank] != State::lost && Steady::now() - heard_at_[rank] > patience) {
      set_state(rank, State::lost);
    }
  }
}

Json RankTracker::order_for(std::size_t id, Pair pair) const {
  const End& from = roster_.ends[pair.from];
  const End& to = roster_.ends[pair.to];
  Json order = {{"id", id}};
  if (job_.pattern != Pattern::loopback) {
    order["server"] = servers_[to.rank];
  }
  if (!from.device.empty()) {
    order["device"] = from.device;
    order["remote-device"] = to.device;
  }
  if (!forms_[pair.from].is_described || !forms_[pair.to].is_described) {
    order["describe"] = true;
  }
  return order;
}

Outcome RankTracker::unmeasured(Pair pair) const {
  std::optional<Problem> problem;
  for (std::size_t role = 0; role < 2 && !problem; ++role) {
    const End& end = roster_.ends[pair.end(role)];
    problem = roster_.faults[pair.end(role)];
    if (states_[end.rank] == State::lost) {
      problem = peer_error("rank_lost", fmt::format("rank {}, on {}, has gone silent", end.rank, end.host),
                           "it is frozen or dead, or MPI's network does not reach it")
                    .problem();
    }
    if (problem) {
      problem->side = end_names.at(role);
    }
  }
  if (!problem) {
    return {{pair}, {}};
  }
  return {{pair, {}, std::make_shared<Problem>(*problem)}, {job_.plan.sizes.size(), unmeasured_record()}};
}

std::vector<Outcome> RankTracker::run(const Round& round) {
  std::vector<Outcome> outcomes;
  std::map<std::uint32_t, Json> orders;
  for (const Pair pair : round) {
    if (!outcomes.emplace_back(unmeasured(pair)).trial.problem) {
      orders[roster_.ends[pair.from].rank].push_back(order_for(outcomes.size() - 1, pair));
    }
  }
  for (auto& [rank, flows] : orders) {
    post_.send(rank, {{"type", "round"}, {"flows", std::move(flows)}});
    set_state(rank, State::busy);
  }
  await_ranks(job_.plan.timeout, [&](std::uint32_t /*rank*/, const Json& message) {
    for (const Json& report : message.at("flows")) {
      const auto id = report.at("id").get<std::size_t>();
      outcomes.at(id) = take_report(round.at(id), report);
    }
  });
  for (Outcome& outcome : outcomes) {
    if (outcome.records.empty()) {
      outcome = unmeasured(outcome.trial.pair);
    }
  }
  return outcomes;
}

Outcome RankTracker::take_report(Pair pair, const Json& report) {
  Outcome outcome{{pair}, {}};
  for (const Json& record : report.at("records")) {
    outcome.records.push_back(codecs_[roster_.ends[pair.from].rank].decode(record));
  }
  Trial& trial = outcome.trial;
  if (report.contains("problem")) {
    trial.problem = std::make_shared<Problem>(report.at("problem").get<Problem>());
  }
  for (const Record& record : outcome.records) {
    // Never zero, because speeds are divided by.
    trial.values.push_back(static_cast<float>(std::max(record.value, 1e-12)));
    if (!record.missed_mark.empty() && !trial.problem && !trial.miss) {
      trial.miss = std::make_shared<std::string>(record.missed_mark);
    }
  }
  learn_of_ends(pair, report);
  note_form(trial);
  return outcome;
}

void RankTracker::learn_of_ends(Pair pair, const Json& report) {
  for (std::size_t role = 0; role < 2; ++role) {
    End& end = roster_.ends[pair.end(role)];
    if (EndpointHealth& form = forms_[pair.end(role)]; !form.is_described && report.contains("machines")) {
      end.machine.update(report.at("machines").at(role));
      form.is_described = !report.contains("problem");
    }
    // In a loopback both ends read the same counters.
    for (const Json& repetition : role == 1 && pair.from == pair.to ? Json() : member(report, "counters")) {
      for (const auto& counter : member(repetition, end_names.at(role)).items()) {
        end.counters[counter.key()] =
            end.counters.value(counter.key(), std::int64_t{0}) + counter.value().get<std::int64_t>();
      }
    }
  }
  for (const Json& one : member(report, "warnings")) {
    auto warning = one.get<Problem>();
    warning.message = fmt::format("{} (first seen on {})", warning.message,
                                  roster_.ends[warning.side == "server" ? pair.to : pair.from].name);
    warning.hint = warning.code == "loopback" ? "to test the fabric, give the mesh several hosts and another --pattern"
                                              : warning.hint;
    warn_(warning);
  }
}

void RankTracker::note_form(const Trial& trial) {
  for (std::size_t role = 0; role < 2; ++role) {
    const std::uint32_t end = trial.pair.end(role);
    EndpointHealth& form = forms_[end];
    form.has_worked = form.has_worked || !trial.problem;
    if (!form.has_worked && cost_a_deadline(*trial.problem) && forms_[trial.pair.end(1 - role)].has_worked &&
        ++form.deadlines == deadlines_before_giving_up) {
      roster_.faults[end] = peer_error("not_tried",
                                       fmt::format("{} has worked with nobody, and was given up after {} deadlines",
                                                   roster_.ends[end].name, form.deadlines),
                                       "see the errors of its earlier pairs")
                                .problem();
    }
  }
}

}  // namespace fabperf::mesh
