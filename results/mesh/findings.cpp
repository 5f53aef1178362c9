#include "results/mesh/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/text.h"
#include "common/units.h"
#include "results/gate/statistics.h"
#include "results/mesh/outliers.h"

namespace fabperf::mesh {
namespace {

constexpr std::size_t most_pairs_listed = 100;
constexpr std::array speed_marks{"--min-bandwidth", "--min-message-rate", "--max-latency"};

class Reporter {
 public:
  Reporter(const std::vector<End>& ends, const std::vector<Trial>& trials, const Inquiry& inquiry, RoleWords roles)
      : ends_(ends), trials_(trials), inquiry_(inquiry), roles_(roles), oddities_(oddities_of(ends)) {
    for (const Retest& retest : inquiry.retests) {
      if (retest.purpose == Retest::Purpose::suspect) {
        retested_[retest.origin] = &retest;
      }
    }
  }

  Json run(bool is_whole) {
    add_causes();
    add_congestion();
    if (const auto open = static_cast<std::size_t>(std::ranges::count(inquiry_.standings, Standing::unconfirmed))) {
      add("unconfirmed", "fleet", open,
          fmt::format("{} below the fleet or a mark had no retest{}", counted(open, "pair"),
                      is_whole ? "; raise --retests" : ""));
    }
    for (const Oddity& oddity : oddities_) {
      const End& end = ends_[oddity.end];
      name(add("differs", end.device.empty() ? "host" : "nic", 0, fmt::format("{} has {}", end.name, oddity.text)),
           end);
    }
    Json result = {{"findings", std::move(findings_)}};
    result.update(host_lists(is_whole));
    return result;
  }

 private:
  Json& add(const char* kind, const char* scope, std::size_t pairs, const std::string& message,
            const std::vector<std::string>& evidence = {}) {
    findings_.push_back(
        {{"kind", kind}, {"scope", scope}, {"pairs", pairs}, {"message", message}, {"evidence", evidence}});
    return findings_.back();
  }

  static void name(Json& finding, const End& end, bool with_device = true) {
    finding["host"] = end.host;
    finding["peer"] = end.peer;
    finding["device"] = or_null(with_device ? end.device : "");
  }

  [[nodiscard]] const Trial& trial_of(std::uint32_t observation) const {
    return observation < trials_.size() ? trials_[observation]
                                        : inquiry_.retests[inquiry_.probes[observation - trials_.size()]].trial;
  }

  [[nodiscard]] std::size_t count_trials(const std::vector<std::uint32_t>& members) const {
    return static_cast<std::size_t>(
        std::ranges::count_if(members, [&](auto member) { return member < trials_.size(); }));
  }

  [[nodiscard]] const Problem* first_failure(const std::vector<std::uint32_t>& members) const {
    const auto failed = std::ranges::find_if(members, [&](auto member) { return trial_of(member).problem != nullptr; });
    return failed == members.end() ? nullptr : trial_of(*failed).problem.get();
  }

  [[nodiscard]] std::string figure_text(const Sample& values) const {
    const double value = median_of(values);
    return inquiry_.norm.is_latency ? format_figure(value / 1e3) + " us" : format_figure(value) + " Gb/s";
  }

  /// "12 pairs ran at 198 Gb/s, against the fleet's 392 Gb/s; alone, 3 of them ran at 197 Gb/s"
  [[nodiscard]] std::string symptoms(const std::vector<std::uint32_t>& members) const {
    const std::size_t size = worst_size(members);
    Sample together;
    Sample alone;
    std::size_t missed = 0;
    for (const std::uint32_t member : members) {
      if (member < trials_.size() && !trials_[member].problem) {
        together.push_back(trials_[member].values[size]);
        missed += trials_[member].miss ? 1U : 0U;
        if (const auto again = retested_.find(member); again != retested_.end() && !again->second->trial.problem) {
          alone.push_back(again->second->trial.values[size]);
        }
      }
    }
    std::vector<std::string> parts;
    if (const std::size_t failed = count_trials(members) - together.size(); failed != 0) {
      parts.push_back(counted(failed, "pair") + " failed");
    }
    if (!together.empty()) {
      parts.push_back(fmt::format("{} ran at {}, against the fleet's {}", counted(together.size(), "pair"),
                                  figure_text(together), figure_text({inquiry_.norm.medians[size]})));
    }
    if (missed != 0) {
      parts.push_back(fmt::format("{} missed a mark", missed));
    }
    if (!alone.empty()) {
      parts.push_back(fmt::format("{} retested alone ran at {}", alone.size(), figure_text(alone)));
      if (inquiry_.alone.medians[size] != inquiry_.norm.medians[size]) {
        parts.back() += ", against a healthy pair's " + figure_text({inquiry_.alone.medians[size]});
      }
    }
    if (const std::size_t probes = members.size() - count_trials(members); probes != 0) {
      parts.push_back(fmt::format("it was no better with {}", counted(probes, "other partner")));
    }
    return join(parts, "; ");
  }

  [[nodiscard]] std::size_t worst_size(const std::vector<std::uint32_t>& members) const {
    const auto measured = std::ranges::find_if(members, [&](auto member) { return !trial_of(member).problem; });
    const Norm& norm = inquiry_.norm;
    std::pair<double, std::size_t> worst{HUGE_VAL, 0};
    for (std::size_t size = 0; measured != members.end() && size < norm.medians.size(); ++size) {
      const double ratio = trial_of(*measured).values[size] / norm.medians[size];
      worst = std::min(worst, {norm.is_latency ? 1 / ratio : ratio, size});
    }
    return worst.second;
  }

  Json& add_fault(const char* scope, const std::string& subject, const std::vector<std::uint32_t>& members,
                  std::vector<std::string> evidence) {
    const Problem* failure = first_failure(members);
    if (failure != nullptr) {
      evidence.insert(evidence.begin(), failure->message + (failure->hint.empty() ? "" : " (" + failure->hint + ")"));
    }
    const auto missed = std::ranges::find_if(members, [&](auto member) { return trial_of(member).miss != nullptr; });
    if (missed != members.end()) {
      evidence.push_back(*trial_of(*missed).miss);
    }
    return add(kind_of(members), scope, count_trials(members), subject + ": " + symptoms(members), evidence);
  }

  [[nodiscard]] const char* kind_of(const std::vector<std::uint32_t>& members) const {
    if (const Problem* failure = first_failure(members)) {
      return failure->code == "no_device" || failure->code == "port_down" ? "missing" : "failed";
    }
    const auto is_slow = [&](std::uint32_t member) {
      const Trial& trial = trial_of(member);
      return !trial.miss || inquiry_.norm.is_below(trial) ||
             std::ranges::any_of(speed_marks, [&](const char* mark) { return trial.miss->starts_with(mark); });
    };
    return std::ranges::any_of(members, is_slow) ? "slow" : "unfit";
  }

  void add_causes() {
    std::map<std::uint32_t, std::vector<const Cause*>> by_rank;
    std::vector<std::uint32_t> lone;
    for (const Cause& cause : inquiry_.causes) {
      if (cause.scope == Cause::Scope::end) {
        by_rank[ends_[cause.end].rank].push_back(&cause);
      } else if (cause.scope == Cause::Scope::pair) {
        lone.push_back(cause.members.front());
      } else if (cause.scope == Cause::Scope::rail) {
        const std::string& rail = ends_[cause.end].device;
        add_fault("rail", "the rail of " + rail + ", on nearly all hosts", cause.members, {})["device"] = rail;
      } else {
        add_fault("fleet", "nearly all hosts, so suspect the fabric, the flags or the mark", cause.members, {});
      }
    }
    for (const auto& rank : by_rank) {
      add_rank(rank.second);
    }
    // A probe is no case of its own.
    std::erase_if(lone, [&](std::uint32_t member) { return member >= trials_.size(); });
    for (std::size_t index = 0; index < std::min(lone.size(), most_pairs_listed); ++index) {
      const Pair pair = trials_[lone[index]].pair;
      std::vector<std::string> evidence;
      for (const std::uint32_t end : {pair.from, pair.to}) {
        if (const auto facts = evidence_on(ends_, end, oddities_); !facts.empty()) {
          evidence.push_back(ends_[end].name + ": " + join(facts, "; "));
        }
      }
      add_fault("pair", fmt::format("the path from {} to {}", ends_[pair.from].name, ends_[pair.to].name),
                {lone[index]}, evidence)
          .update({{"from", ends_[pair.from].name}, {"to", ends_[pair.to].name}});
    }
    if (lone.size() > most_pairs_listed) {
      add_fault("fleet", "more paths, with no end in common", {lone.begin() + most_pairs_listed, lone.end()}, {});
    }
  }

  /// A fault of every NIC of a rank is the host's.
  void add_rank(const std::vector<const Cause*>& causes) {
    const End& first = ends_[causes.front()->end];
    bad_.insert(first.host);
    const bool is_whole = std::ssize(causes) == std::ranges::count(ends_, first.rank, &End::rank);
    if (is_whole && causes.size() > 1) {
      Cause all{Cause::Scope::end, causes.front()->end, {false, false}, {}};
      std::vector<std::string> evidence;
      for (const Cause* cause : causes) {
        std::ranges::copy(cause->members, std::back_inserter(all.members));
        all.roles = {all.roles[0] || cause->roles[0], all.roles[1] || cause->roles[1]};
        if (const auto facts = evidence_on(ends_, cause->end, oddities_); !facts.empty()) {
          evidence.push_back(ends_[cause->end].device + ": " + join(facts, "; "));
        }
      }
      return add_end(all, first.peer + ", on all its NICs", false, evidence);
    }
    for (const Cause* cause : causes) {
      const End& end = ends_[cause->end];
      add_end(*cause, end.name, !end.device.empty(), evidence_on(ends_, cause->end, oddities_));
    }
  }

  void add_end(const Cause& cause, const std::string& subject, bool is_nic, const std::vector<std::string>& evidence) {
    const std::string direction = cause.roles[0] == cause.roles[1] ? "both" : roles_.at(cause.roles[0] ? 0 : 1);
    Json& finding = add_fault(is_nic ? "nic" : "host", direction == "both" ? subject : subject + ", when " + direction,
                              cause.members, evidence);
    name(finding, ends_[cause.end], is_nic);
    finding["direction"] = direction;
  }

  void add_congestion() {
    std::vector<std::uint32_t> scattered;
    const auto say = [&](const std::string& where, const std::vector<std::uint32_t>& members) {
      add("congestion", "fleet", members.size(), fmt::format("{}, but fine alone: {}", where, symptoms(members)));
    };
    std::size_t named = 0;
    for (const Cause& cause : inquiry_.congestions) {
      if (cause.scope == Cause::Scope::end && cause.members.size() > 2 && named++ < most_pairs_listed) {
        say("slow at " + ends_[cause.end].name, cause.members);
      } else {
        std::ranges::copy(cause.members, std::back_inserter(scattered));
      }
    }
    if (!scattered.empty()) {
      say("slow here and there", scattered);
    }
  }

  /// An end is cleared by a good pair, and in a role with a poor pair that is nobody's fault, only by one in that role.
  [[nodiscard]] Json host_lists(bool is_whole) const {
    std::vector<std::array<bool, 2>> proved(ends_.size());
    std::vector<std::array<bool, 2>> doubted(ends_.size());
    const auto mark = [&](std::vector<std::array<bool, 2>>& marks, std::size_t observation) {
      const Pair pair = inquiry_.observations[observation].pair;
      marks[pair.from][0] = marks[pair.to][1] = true;
    };
    for (std::size_t index = 0; index < inquiry_.observations.size(); ++index) {
      if (index < trials_.size() && inquiry_.standings[index] == Standing::unconfirmed) {
        mark(doubted, index);
      } else if (!inquiry_.observations[index].poor) {
        mark(proved, index);
      }
    }
    for (const Cause& cause : inquiry_.causes) {
      for (std::size_t index = 0; cause.scope != Cause::Scope::end && index < cause.members.size(); ++index) {
        mark(doubted, cause.members[index]);
      }
    }
    std::map<std::string, bool> cleared;
    for (std::size_t end = 0; end < ends_.size(); ++end) {
      bool& all = cleared.try_emplace(ends_[end].host, is_whole).first->second;
      all = all && (proved[end][0] || proved[end][1]) && (proved[end][0] || !doubted[end][0]) &&
            (proved[end][1] || !doubted[end][1]);
    }
    Json lists = {{"good_hosts", Json::array()}, {"bad_hosts", Json::array()}, {"undecided_hosts", Json::array()}};
    for (const auto& [host, is_cleared] : cleared) {
      const char* list = is_cleared ? "good_hosts" : "undecided_hosts";
      lists[bad_.contains(host) ? "bad_hosts" : list].push_back(host);
    }
    return lists;
  }

  const std::vector<End>& ends_;
  const std::vector<Trial>& trials_;
  const Inquiry& inquiry_;
  RoleWords roles_;
  std::vector<Oddity> oddities_;
  std::map<std::uint32_t, const Retest*> retested_;
  std::set<std::string> bad_;
  Json findings_ = Json::array();
};

}  // namespace

Json findings_of(const std::vector<End>& ends, const std::vector<Trial>& trials, const Inquiry& inquiry,
                 RoleWords roles, bool is_whole) {
  return Reporter(ends, trials, inquiry, roles).run(is_whole);
}

}  // namespace fabperf::mesh
