#pragma once

#include <deque>
#include <random>
#include <set>

#include "bench/mesh/coordinator.h"

namespace fabperf::mesh {

/// Ranks that compute their figures from known faults, and measure nothing. All of rank 0's code is real, and each
/// rank's report is encoded and parsed as it is between processes.
class SimulatedFleet final : public RankChannel {
 public:
  struct FakeNic {
    double sends = 1;  ///< As a fraction of full speed.
    double receives = 1;
    bool is_dead = false;          ///< Its pairs time out.
    std::string state = "active";  ///< Or "absent".
    Json facts = Json::object();
    std::int64_t symbol_errors = 0;  ///< In each of its pairs.
  };

  SimulatedFleet(std::uint32_t ranks, std::uint32_t rails, std::uint64_t seed);

  [[nodiscard]] static std::string host(std::uint32_t rank);
  [[nodiscard]] FakeNic& nic(std::uint32_t rank, std::uint32_t rail = 0) { return nics_.at(rank * rails_ + rail); }

  double noise = 0.01;
  double congestion = 0.002;       ///< The probability that other flows in its round slow a flow by 20 to 60%.
  std::map<Pair, double> paths;    ///< The speed between two ranks.
  std::set<std::uint32_t> frozen;  ///< These ranks stop answering when the rounds begin.
  std::size_t timeouts = 0;

  [[nodiscard]] std::uint32_t ranks() const override { return static_cast<std::uint32_t>(nics_.size() / rails_); }
  void send(std::uint32_t rank, Message message) override;
  [[nodiscard]] std::optional<Received> receive(Deadline deadline) override;

 private:
  [[nodiscard]] RankInfo rank_info(std::uint32_t rank);
  [[nodiscard]] PairReport run_pair(std::uint32_t rank, const PairRequest& request);
  [[nodiscard]] std::array<std::uint32_t, 2> nics_of(std::uint32_t rank, const PairRequest& request) const;
  [[nodiscard]] Case case_at(double speed) const;
  [[nodiscard]] Machine machine(std::uint32_t nic) const;

  std::uint32_t rails_;
  std::vector<FakeNic> nics_;
  std::mt19937_64 random_;
  Plan plan_{Test::bandwidth};
  std::deque<Received> replies_;
  std::vector<StartRound> requests_;            ///< By rank.
  std::vector<bool> has_sent_settings_;         ///< By rank.
  std::vector<std::array<unsigned, 2>> flows_;  ///< Out of and into each NIC, in this round.
  std::size_t flows_in_round_ = 0;
  bool is_measuring_ = false;
};

}  // namespace fabperf::mesh
