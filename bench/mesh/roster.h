#pragma once

#include <map>

#include "bench/mesh/job.h"
#include "results/mesh/survey.h"

namespace fabperf::mesh {

/// What a rank says of itself: its host, its network addresses and its RDMA ports. No device is opened.
[[nodiscard]] Json introduce_rank();

/// Who takes part, and with which NICs.
struct Roster {
  /// `introductions` are in order of rank.
  Roster(const Job& job, const std::vector<Json>& introductions);

  /// The ends that a rank's name or number stands for, with or without ":DEVICE". Letter case and a domain are ignored.
  [[nodiscard]] std::vector<std::uint32_t> find(std::string_view word) const;

  std::vector<End> ends;
  std::vector<std::vector<std::uint32_t>> ends_of;  ///< By rank, in order of rail.
  std::vector<std::string> addresses;               ///< By rank: where its server is to listen.
  std::vector<std::optional<Problem>> faults;       ///< By end: why it cannot run.
  std::vector<Problem> warnings;

 private:
  std::multimap<std::string, std::uint32_t> ranks_by_word_;
};

}  // namespace fabperf::mesh
