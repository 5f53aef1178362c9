#pragma once

#include <atomic>
#include <memory>

#include "bench/loops/lane_state.h"
#include "bench/loops/meter.h"
#include "common/fd.h"

namespace fabperf {

/// The stages of a case, in order. A lane serves its peer through all of them, because some providers move data only
/// while they are polled.
enum class Stage : std::uint8_t { open, greet, warm_up, pause, measure, finish };

/// How the worker's main thread conducts its polling threads through a case.
struct Cues {
  alignas(cache_line_bytes) std::atomic<Stage> stage{Stage::open};
  alignas(cache_line_bytes) std::atomic<unsigned> reports{0};
  std::atomic<unsigned> at_start_line{0};
  std::atomic<Steady::rep> started_at{0};
  Bell bell;
};

/// One thread's work in one case.
struct LaneJob {
  std::size_t index;
  unsigned lanes;
  Script script;
  Extent extent;
  Duration warmup;
  Duration series_width;
  bool greets;
  Cues& cues;
  const Board& board;
  LaneState* state = nullptr;

  std::uint64_t posted = 0;    ///< Out, with the report of the measuring stage.
  std::uint64_t expected = 0;  ///< In, with the finishing stage: what the peer's lane has posted.
  std::uint64_t preemptions = 0;

  void report() const {
    ++cues.reports;
    cues.bell.ring();
  }
};

/// How often the kernel has taken the CPU from this thread.
[[nodiscard]] std::uint64_t thread_preemptions();

/// Throws for a count that is not the peer's.
void check_arrivals(std::uint64_t arrived, std::uint64_t expected);

}  // namespace fabperf
