#pragma once

#include "bench/mesh/rank_tracker.h"
#include "results/mesh/case_book.h"
#include "results/mesh/inquiry.h"

namespace fabperf::mesh {

/// Shows a mesh as it goes.
class Spectator {
 public:
  virtual ~Spectator() = default;
  virtual void on_start(const Roster& /*roster*/, const std::vector<Round>& /*rounds*/) {}
  virtual void on_round(std::size_t /*done*/, std::size_t /*rounds*/) {}
  virtual void on_retest(const End& /*from*/, const End& /*to*/) {}
  virtual void on_warning(const Problem& /*warning*/) {}
};

/// Rank 0's part: it runs the rounds and the retests, and keeps the result.
class Coordinator {
 public:
  /// Gathers the ranks and makes the schedule. Throws if there can be no run.
  Coordinator(const Job& job, RankChannel& post, const std::vector<std::string>& command, Spectator& spectator);

  /// Returns what ended it early, or else the gravest failure of a pair.
  [[nodiscard]] std::optional<Problem> run(Store& store);

  [[nodiscard]] Author author() const;
  /// The document's `mesh`.
  [[nodiscard]] Json overview() const;
  [[nodiscard]] std::optional<Problem> missed_marks() const;
  [[nodiscard]] bool has_every_rank() const { return crowd_.is_whole(); }

 private:
  void run_rounds(Store& store);
  void diagnose(std::optional<Problem>& problem);
  void warn(Problem warning);
  [[nodiscard]] Json fleet_figures(const Norm& norm) const;
  [[nodiscard]] std::optional<Problem> gravest_failure() const;

  const Job& job_;
  Spectator& spectator_;
  Document document_;
  RankTracker crowd_;
  std::vector<Round> rounds_;
  CaseBook book_;
  std::vector<Trial> trials_;
  std::vector<std::array<double, 2>> totals_;  ///< For each size, over all pairs: Gb/s, and messages a second.
  std::size_t rounds_done_ = 0;
  Json diagnosis_ = Json::object();
};

}  // namespace fabperf::mesh
