#pragma once

#include <functional>
#include <map>

#include "results/mesh/blame.h"
#include "results/mesh/norm.h"

namespace fabperf::mesh {

/// Where a pair stands once the suspects have been retested.
enum class Standing : std::uint8_t { fine, congested, unconfirmed, slow, failed };

/// A run of one pair by itself, on behalf of the trial `origin`.
struct Retest {
  enum class Purpose : std::uint8_t {
    suspect,
    control,  ///< A healthy pair, to learn what running alone is worth.
    probe,    ///< One of the origin's ends with another partner.
  };

  std::uint32_t origin = 0;
  Purpose purpose = Purpose::suspect;
  Trial trial;
  bool poor = false;
};

/// Runs a retest's pair, and fills in its trial. It returns false if nothing more can be run.
using RunAlone = std::function<bool(Retest&)>;

struct Inquiry {
  Norm norm;
  Norm alone;
  std::vector<Standing> standings;
  std::vector<Retest> retests;
  std::vector<Observation> observations;  ///< The trials, then the probes.
  std::vector<std::size_t> probes;        ///< Their places in `retests`.
  std::vector<Cause> causes;
  std::vector<Cause> congestions;  ///< What had seemed to explain pairs that were fine alone.
};

/// Retests suspects, at most `most_retests` and a few for each likely cause, and finds what explains those that stay
/// poor. A pair that failed is not run again, because that would cost a second deadline.
[[nodiscard]] Inquiry inquire(const std::vector<End>& ends, const std::vector<Trial>& trials, const Norm& norm,
                              std::size_t most_retests, const RunAlone& run_alone);

/// The end that a failure names as its own cause, if it does.
[[nodiscard]] std::optional<std::uint32_t> culprit_of(const Trial& trial);

}  // namespace fabperf::mesh
