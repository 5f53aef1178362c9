#pragma once

#include <atomic>

#include "bench/loops/meter.h"

namespace fabperf {

/// The phases of a case, in order. A lane serves its peer through all of them, because some providers move data only
/// while they are polled.
enum class Phase : std::uint8_t { open, greet, warm_up, pause, measure, cool_down, finish };

/// When the first and the latest message of an unreliable stream arrived, in clock ticks; 0 for never.
struct ArrivalTimes {
  std::uint64_t first = 0;
  std::uint64_t last = 0;
};

/// A loop as the worker sees it, with its lane and features already chosen. One virtual call starts each timed part,
/// and there is none inside it.
class Loop {
 public:
  virtual ~Loop() = default;

  /// Builds the work requests, and posts the receives.
  virtual void open() = 0;
  /// Sends and times this end's messages.
  virtual void run(Meter& meter) = 0;
  /// Acts as the peer's target until `phase` reaches `awaited`.
  virtual void serve_until(const std::atomic<Phase>& phase, Phase awaited) = 0;
  /// Times the peer's stream by its arrivals, from arrival number `first` to `last` or to the meter's end.
  virtual void time_arrivals(Meter& meter, std::uint64_t first, std::uint64_t last) = 0;

  // For outside the timed part:
  /// One iteration as the peer's target.
  virtual void serve() = 0;
  /// Returns false if the lane was busy.
  [[nodiscard]] virtual bool probe(std::uint32_t link) = 0;
  /// The two ends of a symmetric ping-pong.
  virtual void first_exchange() = 0;
  virtual void last_exchange() = 0;

  ArrivalTimes arrivals;
};

}  // namespace fabperf
