#include "results/mesh/inquiry.h"

#include <algorithm>
#include <set>

namespace fabperf::mesh {
namespace {

constexpr std::size_t controls_wanted = 3;
constexpr std::size_t retests_for_a_cause = 3;
constexpr std::size_t few_enough_to_retest_all = 16;

/// Suspects that one cause would explain, in one direction. The first few are retested, and speak for the others.
struct Group {
  std::size_t cause;
  std::vector<std::uint32_t> members;
  std::size_t confirmed = 0;
  std::size_t cleared = 0;
};

class Inquirer {
 public:
  Inquirer(const std::vector<End>& ends, const std::vector<Trial>& trials, const Norm& norm, std::size_t most_retests,
           const RunAlone& run_alone)
      : ends_(ends), trials_(trials), retests_left_(most_retests), run_alone_(run_alone), found_{norm, norm} {}

  Inquiry run() {
    for (const Trial& trial : trials_) {
      const bool poor = found_.norm.is_poor(trial);
      found_.observations.push_back({trial.pair, poor, culprit_of(trial)});
      const Standing standing = poor ? Standing::unconfirmed : Standing::fine;
      found_.standings.push_back(trial.problem ? Standing::failed : standing);
    }
    const std::vector<Cause> first_guess = explain(ends_, found_.observations);
    std::vector<Group> groups = groups_of(first_guess);
    retest(groups);
    settle(groups, first_guess);
    probe();
    found_.causes = explain(ends_, found_.observations);
    return std::move(found_);
  }

 private:
  [[nodiscard]] std::vector<Group> groups_of(const std::vector<Cause>& causes) const {
    std::vector<Group> groups;
    for (std::size_t index = 0; index < causes.size(); ++index) {
      const Cause& cause = causes[index];
      std::array by_role{Group{index, {}}, Group{index, {}}};
      for (const std::uint32_t member : cause.members) {
        if (found_.standings[member] == Standing::unconfirmed) {
          const bool is_target = cause.scope == Cause::Scope::end && trials_[member].pair.from != cause.end;
          by_role.at(is_target ? 1 : 0).members.push_back(member);
        }
      }
      std::ranges::copy_if(by_role, std::back_inserter(groups),
                           [](const Group& group) { return !group.members.empty(); });
    }
    const auto share = [&](std::uint32_t member) { return found_.norm.share(trials_[member]); };
    for (Group& group : groups) {
      // The worst, then two from the middle.
      std::ranges::stable_sort(group.members, {}, share);
      for (std::size_t place = 1; place < retests_for_a_cause && group.members.size() > retests_for_a_cause; ++place) {
        std::swap(group.members[place], group.members[place * group.members.size() / retests_for_a_cause]);
      }
    }
    std::ranges::stable_sort(groups, {}, [&](const Group& group) {
      return std::pair(-std::ssize(group.members), share(group.members.front()));
    });
    return groups;
  }

  const Retest* run_alone(std::uint32_t origin, Retest::Purpose purpose, Pair pair) {
    Retest retest{origin, purpose, {pair}};
    if (retests_left_ == 0 || !run_alone_(retest)) {
      retests_left_ = 0;
      return nullptr;
    }
    retests_left_ -= purpose == Retest::Purpose::control ? 0 : 1;
    retest.poor = purpose != Retest::Purpose::control && found_.alone.is_poor(retest.trial);
    return &found_.retests.emplace_back(std::move(retest));
  }

  void run_controls() {
    if (std::exchange(has_controls_, true)) {
      return;
    }
    std::vector<std::uint32_t> fine;
    for (std::uint32_t index = 0; index < trials_.size(); ++index) {
      if (found_.standings[index] == Standing::fine) {
        fine.push_back(index);
      }
    }
    std::vector<Trial> controls;
    // With fewer healthy pairs than that, one is run again.
    const std::size_t count = fine.empty() ? 0 : controls_wanted;
    for (std::size_t place = 0; place < count; ++place) {
      const std::uint32_t index = fine[(2 * place + 1) * fine.size() / (2 * count)];
      if (const Retest* control = run_alone(index, Retest::Purpose::control, trials_[index].pair)) {
        controls.push_back(control->trial);
      }
    }
    found_.alone = found_.alone.moved_to(controls);
  }

  void retest(std::vector<Group>& groups) {
    const auto suspects = static_cast<std::size_t>(std::ranges::count(found_.standings, Standing::unconfirmed));
    const std::size_t most = suspects <= few_enough_to_retest_all ? suspects : retests_for_a_cause;
    for (Group& group : groups) {
      run_controls();
      for (std::size_t place = 0; place < std::min(most, group.members.size()); ++place) {
        const std::uint32_t member = group.members[place];
        if (const Retest* again = run_alone(member, Retest::Purpose::suspect, trials_[member].pair)) {
          found_.standings[member] = again->poor ? Standing::slow : Standing::congested;
          ++(again->poor ? group.confirmed : group.cleared);
        }
      }
    }
  }

  void settle(const std::vector<Group>& groups, const std::vector<Cause>& first_guess) {
    std::map<std::size_t, std::vector<std::uint32_t>> congested;
    for (const Group& group : groups) {
      for (const std::uint32_t member : group.members) {
        Standing& standing = found_.standings[member];
        if (standing == Standing::unconfirmed && group.confirmed != group.cleared) {
          standing = group.confirmed > group.cleared ? Standing::slow : Standing::congested;
        }
        found_.observations[member].poor = standing == Standing::slow;
        if (standing == Standing::congested) {
          congested[group.cause].push_back(member);
        }
      }
    }
    for (auto& [index, members] : congested) {
      const Cause& guess = first_guess[index];
      found_.congestions.push_back({guess.scope, guess.end, guess.roles, std::move(members)});
    }
  }

  /// An end that has met one partner only cannot be told from that partner, so it is given a second.
  void probe() {
    std::vector<std::array<std::size_t, 2>> met(ends_.size());
    std::vector<bool> is_suspect(ends_.size());
    for (const Observation& seen : found_.observations) {
      for (std::size_t role = 0; role < 2; ++role) {
        ++met[seen.pair.end(role)].at(role);
        is_suspect[seen.pair.end(role)] = is_suspect[seen.pair.end(role)] || seen.poor;
      }
    }
    // Where every end is a suspect, a few of them are tried with each other.
    std::size_t suspect_witnesses_left = retests_for_a_cause;
    for (std::uint32_t origin = 0; origin < trials_.size(); ++origin) {
      const Observation seen = found_.observations[origin];
      for (std::size_t role = 0; seen.poor && !seen.culprit && seen.pair.from != seen.pair.to && role < 2; ++role) {
        const std::uint32_t own = seen.pair.end(role);
        const auto witness =
            met[own].at(role) == 1 ? witness_for(own, seen.pair.end(1 - role), met, is_suspect) : std::nullopt;
        if (witness && (!is_suspect[*witness] || suspect_witnesses_left != 0)) {
          suspect_witnesses_left -= is_suspect[*witness] ? 1U : 0U;
          probe_with(origin, role == 0 ? Pair{own, *witness} : Pair{*witness, own});
        }
      }
    }
  }

  /// An end that took part, on the partner's rail and on a third rank; if possible, no suspect.
  [[nodiscard]] std::optional<std::uint32_t> witness_for(std::uint32_t own, std::uint32_t partner,
                                                         const std::vector<std::array<std::size_t, 2>>& met,
                                                         const std::vector<bool>& is_suspect) const {
    std::optional<std::uint32_t> found;
    for (std::uint32_t step = 1; step < ends_.size() && (!found || is_suspect[*found]); ++step) {
      const auto end = static_cast<std::uint32_t>((own + step) % ends_.size());
      if (met[end][0] + met[end][1] != 0 && ends_[end].device == ends_[partner].device &&
          ends_[end].rank != ends_[own].rank && ends_[end].rank != ends_[partner].rank) {
        found = end;
      }
    }
    return found;
  }

  void probe_with(std::uint32_t origin, Pair pair) {
    run_controls();
    if (const Retest* probe = run_alone(origin, Retest::Purpose::probe, pair)) {
      found_.observations.push_back({pair, probe->poor, culprit_of(probe->trial)});
      found_.probes.push_back(found_.retests.size() - 1);
    }
  }

  const std::vector<End>& ends_;
  const std::vector<Trial>& trials_;
  std::size_t retests_left_;
  const RunAlone& run_alone_;
  Inquiry found_;
  bool has_controls_ = false;
};

}  // namespace

std::optional<std::uint32_t> culprit_of(const Trial& trial) {
  if (!trial.problem || trial.problem->code == "fabric_mismatch" || trial.problem->code == "no_common_address" ||
      (trial.problem->exit != Exit::machine && trial.problem->code != "rank_lost" &&
       trial.problem->code != "not_tried")) {
    return std::nullopt;
  }
  return trial.problem->side == "server" ? trial.pair.to : trial.pair.from;
}

Inquiry inquire(const std::vector<End>& ends, const std::vector<Trial>& trials, const Norm& norm,
                std::size_t most_retests, const RunAlone& run_alone) {
  return Inquirer(ends, trials, norm, most_retests, run_alone).run();
}

}  // namespace fabperf::mesh
