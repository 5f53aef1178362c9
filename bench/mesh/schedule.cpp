#include "bench/mesh/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "bench/mesh/pairs_file.h"
#include "common/shuffle.h"
#include "results/model/result.h"

namespace fabperf::mesh {
namespace {

// Each flow is a process with a polling thread at both of its ends.
constexpr std::size_t most_flows_on_a_rank = 1024;

/// Rounds in which every two ranks meet once: one stays put, and the others turn in a circle. Among an odd number, the
/// one that stays put is nobody.
std::vector<Round> meetings(std::uint32_t ranks, const Job& job) {
  const std::uint32_t circle = ranks - 1 + ranks % 2;
  std::vector<std::uint32_t> turns(circle);
  std::iota(turns.begin(), turns.end(), 0);
  if (job.sample != 0 && job.sample < turns.size()) {
    std::mt19937_64 random(job.seed);
    shuffle(turns, random);
    turns.resize(job.sample);
  }
  std::vector<Round> rounds;
  for (const std::uint32_t turn : turns) {
    Round& round = rounds.emplace_back(ranks % 2 == 0 ? 1 : 0, Pair{turn, circle});
    for (std::uint32_t step = 1; step <= circle / 2; ++step) {
      round.push_back({(turn + step) % circle, (turn + circle - step) % circle});
    }
  }
  return rounds;
}

/// These pairs are of ranks, not yet of ends.
std::vector<Round> rounds_of_ranks(const Job& job, const Roster& roster) {
  const auto ranks = static_cast<std::uint32_t>(roster.ends_of.size());
  std::vector<Round> rounds(job.pattern == Pattern::pairs ? 0 : 1);
  if (job.pattern == Pattern::pairs || job.pattern == Pattern::all_to_all) {
    for (const Round& round : meetings(ranks, job)) {
      for (const bool back : {false, true}) {
        Round& into = job.pattern == Pattern::pairs ? rounds.emplace_back() : rounds.front();
        std::ranges::transform(round, std::back_inserter(into), [&](Pair pair) {
          return back ? Pair{pair.to, pair.from} : pair;
        });
      }
    }
  }
  const std::uint32_t target = job.target.empty() ? 0 : roster.ends[roster.find(job.target).front()].rank;
  for (std::uint32_t rank = 0; rank < ranks; ++rank) {
    if (job.pattern == Pattern::ring) {
      rounds.front().push_back({rank, (rank + 1) % ranks});
    } else if (job.pattern == Pattern::bisection && rank < (ranks + 1) / 2) {
      // Of an odd number, the first half has one more, whose partner takes two flows.
      rounds.front().push_back({rank, (ranks + 1) / 2 + rank % (ranks / 2)});
    } else if (job.pattern == Pattern::incast && rank != target) {
      rounds.front().push_back({rank, target});
    } else if (job.pattern == Pattern::loopback && !roster.ends_of[rank].empty()) {
      rounds.front().push_back({rank, rank});
    }
  }
  return rounds;
}

void check_flows(const Round& round, const Roster& roster) {
  std::vector<std::size_t> flows(roster.ends_of.size());
  for (const Pair pair : round) {
    ++flows[roster.ends[pair.from].rank];
    ++flows[roster.ends[pair.to].rank];
  }
  if (const std::size_t most = std::ranges::max(flows); most > most_flows_on_a_rank) {
    throw usage_error(
        fmt::format("one rank would carry {} flows at once, and the limit is {}", most, most_flows_on_a_rank),
        "use fewer ranks or --devices, or for all-to-all, --sample");
  }
}

}  // namespace

std::vector<Round> schedule(const Job& job, const Roster& roster) {
  if (roster.ends_of.size() < 2 && job.pattern != Pattern::loopback) {
    throw usage_error(fmt::format("--pattern {} needs at least 2 ranks, and there is 1", job.pattern_name()),
                      "start it on more hosts, or check this one with --pattern loopback");
  }
  if (!job.pairs_file.empty()) {
    return read_pairs(job.pairs_file, roster, job.crosses_rails);
  }
  const std::vector<Round> by_rank = rounds_of_ranks(job, roster);
  const std::size_t rails = roster.ends_of.front().size();
  const std::size_t shifts = job.crosses_rails ? rails : 1;
  if (const std::size_t cases = by_rank.size() * by_rank.front().size() * rails * shifts * job.plan.sizes.size();
      cases > most_result_cases) {
    throw usage_error(fmt::format("this mesh has {} cases, and a result may hold {}", cases, most_result_cases),
                      "give --sample, fewer sizes or fewer --devices");
  }
  std::vector<Round> rounds;
  for (std::size_t shift = 0; shift < shifts; ++shift) {
    for (const Round& ranks : by_rank) {
      Round& round = rounds.emplace_back();
      for (const Pair pair : ranks) {
        for (std::size_t rail = 0; rail < rails; ++rail) {
          round.push_back({roster.ends_of[pair.from][rail], roster.ends_of[pair.to][(rail + shift) % rails]});
        }
      }
    }
  }
  check_flows(rounds.front(), roster);
  return rounds;
}

}  // namespace fabperf::mesh
