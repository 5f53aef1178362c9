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
  explicit PollerThreads(const SharedStatus& status) : status_(status) {}
  PollerThreads(const PollerThreads&) = delete;
  PollerThreads& operator=(const PollerThreads&) = delete;
  ~PollerThreads();

  [[nodiscard]] PhaseBarrier& barrier() { return barrier_; }
  /// Readable when a thread has finished its phase or failed.
  [[nodiscard]] int event_fd() const { return barrier_.reported.fd(); }
  [[nodiscard]] std::vector<LaneJob>& jobs() { return jobs_; }

  /// Starts a thread for each job.
  void start(const std::function<void(LaneJob&)>& run);
  void begin_phase(Phase phase);
  /// Whether every thread with work in the phase has finished it. Throws what any thread threw.
  [[nodiscard]] bool is_phase_done();
  void join();

 private:
  const SharedStatus& status_;
  PhaseBarrier barrier_;
  std::vector<LaneJob> jobs_;
  std::vector<std::thread> threads_;
  unsigned reports_due_ = 0;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
};

}  // namespace fabperf
