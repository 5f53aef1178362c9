#pragma once

#include <atomic>
#include <memory>

#include "bench/loops/lane_state.h"
#include "bench/loops/meter.h"
#include "common/fd.h"

namespace fabperf {

/// The stages of a case, in order. A lane serves its peer through all of them, because some providers move data only
/// while they are polled.
enum class Phase : std::uint8_t { open, greet, warm_up, pause, measure, cool_down, finish };

/// How the worker's main thread conducts its polling threads through a case.
struct PhaseBarrier {
  alignas(cache_line_bytes) std::atomic<Phase> stage{Phase::open};
  alignas(cache_line_bytes) std::atomic<unsigned> reports{0};
  std::atomic<unsigned> at_start_line{0};
  std::atomic<Steady::rep> started_at{0};
  EventFd bell;
};

/// What the kernel, or a hypervisor, has taken from a thread that never sleeps.
struct Interference {
  std::uint64_t preemptions = 0;
  Duration off_cpu{};

  /// The calling thread's, from an arbitrary start.
  [[nodiscard]] static Interference so_far();
  [[nodiscard]] Interference since(const Interference& before) const {
    return {preemptions - before.preemptions, std::max(off_cpu - before.off_cpu, Duration(0))};
  }
};

/// One thread's work in one case.
struct LaneJob {
  std::size_t index;
  unsigned lanes;
  LoopConfig config;
  RunLength extent;
  Duration warmup;
  Duration cooldown;
  Duration series_width;
  bool greets;
  bool has_curtain;  ///< The peer stops by its own clock.
  PhaseBarrier& cues;
  const SharedStatus& board;
  LaneState* state = nullptr;

  std::vector<std::uint64_t> samples_ns;  ///< Room for every sample, if they are to be kept.
  std::uint64_t arrived_meanwhile = 0;    ///< Out: the peer's messages, while this lane measured its own.
  std::uint64_t posted = 0;               ///< Out, with the report of the cool-down.
  std::optional<std::uint64_t>
      expected;               ///< In, with the finishing stage: what the peer's lane has posted, if it tells.
  Interference interference;  ///< Out, at the end: what it suffered while measuring.

  struct LinkShare {
    std::uint64_t messages = 0;
    std::uint64_t elapsed_ns = 0;
  };
  std::vector<LinkShare> shares;   ///< Room for each link of a stream. Out, with the report of the measuring.
  Measurement::Arrivals arrivals;  ///< Out, at the end, where `counts_arrivals`.

  /// It is the target of a stream whose initiator cannot know what arrived.
  [[nodiscard]] bool counts_arrivals() const { return config.counts_loss && config.streams && config.responds; }

  [[nodiscard]] bool has_part_in(Phase stage) const {
    return stage == Phase::finish || (stage == Phase::pause && counts_arrivals()) ||
           (stage == Phase::measure && config.times_arrivals) || (stage != Phase::pause && config.leads.count != 0);
  }

  void report() const {
    ++cues.reports;
    cues.bell.notify();
  }
};

/// For a flow that the peer's clock ended. Throws unless most of its time was measured.
void accept_shortened(Flow& flow, const RunLength& extent);

/// Throws for a count that is not the peer's.
void check_arrivals(std::uint64_t arrived, std::uint64_t expected);

}  // namespace fabperf
