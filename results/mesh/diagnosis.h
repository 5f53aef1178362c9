#pragma once

#include <functional>
#include <map>

#include "results/mesh/root_cause.h"
#include "results/mesh/thresholds.h"

namespace fabperf::mesh {

/// The state of a pair after the retests.
enum class PairState : std::uint8_t { good, congested, unconfirmed, slow, failed };

/// A run of one pair alone, to check the result with the index `origin`.
struct Retest {
  /// `suspect` repeats a poor pair. `control` repeats a healthy pair, to measure the normal speed without other
  /// traffic. `probe` runs one NIC of a poor pair with another partner.
  using Purpose = CaseRetest::Purpose;

  std::uint32_t origin = 0;
  Purpose purpose = Purpose::suspect;
  PairResult result;
  bool poor = false;
};

/// Runs a retest's pair, and fills in its result. Returns false if nothing more can be run.
using RunAlone = std::function<bool(Retest&)>;

struct Diagnosis {
  Thresholds thresholds;
  Thresholds alone;  ///< For retests.
  std::vector<PairState> states;
  std::vector<Retest> retests;
  std::vector<Observation> observations;  ///< The rounds' results, then the probes.
  std::vector<std::size_t> probes;        ///< Their indexes in `retests`.
  std::vector<Cause> causes;
  std::vector<Cause> congestion_causes;  ///< The suspected causes of pairs that were good when alone.
};

/// Retests a few poor pairs for each likely cause, up to `max_retests` in all, and finds the causes of those that stay
/// poor. A pair that failed is not retested, because that would take a second timeout.
[[nodiscard]] Diagnosis diagnose(const std::vector<Nic>& nics, const std::vector<PairResult>& results,
                                 const Thresholds& thresholds, std::size_t max_retests, const RunAlone& run_alone);

}  // namespace fabperf::mesh
