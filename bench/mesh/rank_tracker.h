#pragma once

#include "bench/mesh/rank_channel.h"
#include "bench/mesh/schedule.h"
#include "results/mesh/record.h"

namespace fabperf::mesh {

/// What came of one pair.
struct Outcome {
  Trial trial;
  std::vector<Record> records;
};

/// Rank 0's hold on the ranks: it starts their flows together, gathers what they measured, and gives up on a rank that
/// goes silent, or an end that only ever costs a deadline.
class RankTracker {
 public:
  /// Waits until every rank has introduced itself.
  RankTracker(const Job& job, RankChannel& post, std::function<void(const Problem&)> warn);

  /// Has every rank start its server.
  void welcome();
  /// The outcomes are in the round's order. Throws on a stop request.
  [[nodiscard]] std::vector<Outcome> run(const Round& round);

  [[nodiscard]] const Roster& roster() const { return roster_; }
  [[nodiscard]] bool is_whole() const { return std::ranges::count(states_, State::lost) == 0; }

 private:
  enum class State : std::uint8_t { idle, busy, ready, lost };

  struct EndpointHealth {
    bool is_described = false;
    bool has_worked = false;
    unsigned deadlines = 0;  ///< Missed with partners that work.
  };

  [[nodiscard]] std::vector<Json> gather_introductions();
  void await_ranks(Duration patience, const std::function<void(std::uint32_t, Json&)>& take);
  void lose_silent_ranks(Duration patience);
  void set_state(std::uint32_t rank, State state);
  [[nodiscard]] Json order_for(std::size_t id, Pair pair) const;
  [[nodiscard]] Outcome unmeasured(Pair pair) const;
  [[nodiscard]] Outcome take_report(Pair pair, const Json& report);
  void learn_of_ends(Pair pair, const Json& report);
  void note_form(const Trial& trial);

  const Job& job_;
  RankChannel& post_;
  std::function<void(const Problem&)> warn_;
  std::vector<State> states_;
  std::array<std::size_t, 4> counts_{};  ///< Of ranks in each state.
  std::vector<Deadline> heard_at_;
  Deadline beat_at_ = Steady::now();
  Roster roster_;
  std::vector<std::string> servers_;
  std::vector<RecordCodec> codecs_;
  std::vector<EndpointHealth> forms_;
};

}  // namespace fabperf::mesh
