#pragma once

#include <deque>
#include <random>
#include <set>

#include "bench/mesh/coordinator.h"

namespace fabperf::mesh {

/// Ranks that measure nothing and make their figures up, with faults whose truth is known. Everything on rank 0's side
/// of the post is the real thing, and every answer comes as text.
class SimulatedFleet final : public RankChannel {
 public:
  struct Nic {
    double sends = 1;  ///< Of full speed.
    double receives = 1;
    bool is_dead = false;          ///< Its pairs wait for a deadline.
    std::string state = "active";  ///< Or "absent".
    Json facts = Json::object();
    Json counters = Json::object();
  };

  SimulatedFleet(std::uint32_t ranks, std::uint32_t rails, std::uint64_t seed);

  [[nodiscard]] static std::string host(std::uint32_t rank);
  [[nodiscard]] Nic& nic(std::uint32_t rank, std::uint32_t rail = 0) { return nics_.at(rank * rails_ + rail); }

  double noise = 0.01;
  double congestion = 0.002;       ///< The chance that a flow loses 20 to 60% to others in its round.
  std::map<Pair, double> paths;    ///< By ranks.
  std::set<std::uint32_t> frozen;  ///< They stop answering once the rounds begin.
  std::size_t deadlines_missed = 0;

  [[nodiscard]] std::uint32_t ranks() const override { return static_cast<std::uint32_t>(nics_.size() / rails_); }
  void send(std::uint32_t rank, Json message) override;
  [[nodiscard]] std::optional<Json> receive(Deadline deadline) override;

 private:
  [[nodiscard]] Json introduction(std::uint32_t rank);
  [[nodiscard]] Json fly(std::uint32_t rank, const Json& order);
  [[nodiscard]] std::array<std::uint32_t, 2> nics_of(std::uint32_t rank, const Json& order) const;
  [[nodiscard]] Record record(double speed) const;
  [[nodiscard]] Json machine(std::uint32_t nic) const;

  std::uint32_t rails_;
  std::vector<Nic> nics_;
  std::mt19937_64 random_;
  Plan plan_{Test::bandwidth};
  std::deque<std::pair<std::uint32_t, const char*>> due_;
  std::vector<Json> orders_;
  std::vector<RecordCodec> codecs_;
  std::vector<std::array<unsigned, 2>> flows_;  ///< Out of and into each NIC, in this round.
  std::size_t flows_in_round_ = 0;
  bool is_measuring_ = false;
};

}  // namespace fabperf::mesh
