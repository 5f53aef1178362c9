#include "results/mesh/blame.h"

#include <algorithm>
#include <map>
#include <set>

namespace fabperf::mesh {
namespace {

class Blame {
 public:
  Blame(const std::vector<End>& ends, const std::vector<Observation>& observations)
      : ends_(ends), observations_(observations), tallies_(ends.size()), explained_(observations.size()) {
    for (std::uint32_t index = 0; index < observations.size(); ++index) {
      for (std::size_t role = 0; role < 2; ++role) {
        Tally& tally = tallies_[observations[index].pair.end(role)].at(role);
        if (observations[index].poor) {
          tally.poor.push_back(index);
          ++tally.unexplained;
        } else {
          ++tally.fine;
        }
      }
    }
  }

  std::vector<Cause> run() {
    blame_widely(Cause::Scope::fleet, 0);
    std::set<std::string> rails;
    for (std::uint32_t end = 0; end < ends_.size(); ++end) {
      if (!ends_[end].device.empty() && rails.insert(ends_[end].device).second) {
        blame_widely(Cause::Scope::rail, end);
      }
    }
    blame_known();
    while (blame_likeliest()) {
    }
    for (std::uint32_t index = 0; index < observations_.size(); ++index) {
      for (std::size_t role = 0; role < 2 && is_open(index); ++role) {
        const auto known = places_.find(observations_[index].pair.end(role));
        if (known != places_.end() && causes_[known->second].roles.at(role)) {
          assign(index, causes_[known->second]);
        }
      }
      if (is_open(index)) {
        assign(index, causes_.emplace_back());
      }
    }
    for (Cause& cause : causes_) {
      std::ranges::sort(cause.members);
    }
    return std::move(causes_);
  }

 private:
  struct Tally {
    std::vector<std::uint32_t> poor;
    std::size_t unexplained = 0;
    std::size_t fine = 0;

    [[nodiscard]] bool is_mostly_poor() const { return unexplained > fine; }
  };

  [[nodiscard]] bool is_open(std::uint32_t index) const { return observations_[index].poor && !explained_[index]; }

  void assign(std::uint32_t index, Cause& cause) {
    explained_[index] = true;
    cause.members.push_back(index);
    for (std::size_t role = 0; role < 2; ++role) {
      --tallies_[observations_[index].pair.end(role)].at(role).unexplained;
    }
  }

  /// A fault that nine in ten pairs have, and that no one rank is always part of, is no host's.
  void blame_widely(Cause::Scope scope, std::uint32_t on_rail) {
    std::vector<std::uint32_t> poor;
    std::map<std::uint32_t, std::size_t> by_rank;
    std::size_t all = 0;
    const std::string& rail = ends_[on_rail].device;
    for (std::uint32_t index = 0; index < observations_.size(); ++index) {
      const End& from = ends_[observations_[index].pair.from];
      const End& to = ends_[observations_[index].pair.to];
      if (from.rank != to.rank && (scope == Cause::Scope::fleet || from.device == rail || to.device == rail)) {
        ++all;
        if (is_open(index)) {
          poor.push_back(index);
          ++by_rank[from.rank];
          ++by_rank[to.rank];
        }
      }
    }
    if (poor.size() * 10 > all * 9 &&
        std::ranges::none_of(by_rank, [&](const auto& rank) { return rank.second == poor.size(); })) {
      Cause& cause = causes_.emplace_back(Cause{scope, on_rail});
      std::ranges::for_each(poor, [&](std::uint32_t index) { assign(index, cause); });
    }
  }

  void blame_known() {
    for (std::uint32_t index = 0; index < observations_.size(); ++index) {
      const Observation& seen = observations_[index];
      if (is_open(index) && (seen.culprit || seen.pair.from == seen.pair.to)) {
        assign(index, cause_of(seen.culprit.value_or(seen.pair.from), {true, true}));
      }
    }
  }

  Cause& cause_of(std::uint32_t end, std::array<bool, 2> roles) {
    const auto [place, is_new] = places_.try_emplace(end, causes_.size());
    Cause& cause = is_new ? causes_.emplace_back(Cause{Cause::Scope::end, end, roles}) : causes_[place->second];
    cause.roles = {cause.roles[0] || roles[0], cause.roles[1] || roles[1]};
    return cause;
  }

  /// How many open observations an end would explain; 0 if it is no candidate.
  [[nodiscard]] std::size_t weight_of(std::uint32_t end) const {
    const auto& [out, in] = tallies_[end];
    const std::size_t weight =
        (out.is_mostly_poor() ? out.unexplained : 0) + (in.is_mostly_poor() ? in.unexplained : 0);
    if (weight != 2 || !out.is_mostly_poor() || !in.is_mostly_poor()) {
      return weight < 2 ? 0 : weight;
    }
    const auto open_pair = [&](const Tally& tally) {
      return observations_[*std::ranges::find_if(tally.poor, [&](std::uint32_t index) { return is_open(index); })].pair;
    };
    return open_pair(out).to == open_pair(in).from ? 0 : weight;
  }

  bool blame_likeliest() {
    std::uint32_t likeliest = 0;
    std::pair<std::size_t, std::ptrdiff_t> best{0, 0};
    for (std::uint32_t end = 0; end < ends_.size(); ++end) {
      const std::pair score(weight_of(end),
                            -static_cast<std::ptrdiff_t>(tallies_[end][0].fine + tallies_[end][1].fine));
      if (score > best) {
        best = score;
        likeliest = end;
      }
    }
    if (best.first == 0) {
      return false;
    }
    const std::array roles{tallies_[likeliest][0].is_mostly_poor(), tallies_[likeliest][1].is_mostly_poor()};
    Cause& cause = cause_of(likeliest, roles);
    for (std::size_t role = 0; role < 2; ++role) {
      for (const std::uint32_t index : tallies_[likeliest].at(role).poor) {
        if (roles.at(role) && is_open(index)) {
          assign(index, cause);
        }
      }
    }
    return true;
  }

  const std::vector<End>& ends_;
  const std::vector<Observation>& observations_;
  std::vector<std::array<Tally, 2>> tallies_;
  std::vector<bool> explained_;
  std::vector<Cause> causes_;
  std::map<std::uint32_t, std::size_t> places_;
};

}  // namespace

std::vector<Cause> explain(const std::vector<End>& ends, const std::vector<Observation>& observations) {
  return observations.empty() ? std::vector<Cause>() : Blame(ends, observations).run();
}

}  // namespace fabperf::mesh
