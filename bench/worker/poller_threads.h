#pragma once

#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "bench/worker/lane_job.h"

namespace fabperf {

/// The polling threads of one case. If it is destroyed before `join`, the run is abandoned.
class PollerThreads {
 public:
  explicit PollerThreads(const SharedStatus& board) : board_(board) {}
  PollerThreads(const PollerThreads&) = delete;
  PollerThreads& operator=(const PollerThreads&) = delete;
  ~PollerThreads();

  [[nodiscard]] PhaseBarrier& cues() { return cues_; }
  [[nodiscard]] std::vector<LaneJob>& jobs() { return jobs_; }

  /// Starts a thread for each job.
  void start(const std::function<void(LaneJob&)>& run);
  /// Lets the threads into a stage.
  void cue(Phase stage);
  /// Whether every thread that has a part in the stage has played it. Throws what any thread threw.
  [[nodiscard]] bool has_reported();
  void join();

 private:
  void rethrow_failure();

  const SharedStatus& board_;
  PhaseBarrier cues_;
  std::vector<LaneJob> jobs_;
  std::vector<std::thread> threads_;
  unsigned reports_due_ = 0;
  std::mutex failure_guard_;
  std::exception_ptr failure_;
};

}  // namespace fabperf
