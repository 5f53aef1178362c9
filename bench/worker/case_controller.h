#pragma once

#include "bench/worker/connection.h"
#include "bench/worker/poller_threads.h"

namespace fabperf {

/// The main thread's side of one case: it takes the polling threads through each Phase, in step with the peer.
class CaseController {
 public:
  using LaneStates = std::vector<std::unique_ptr<LaneState>>;

  CaseController(const WorkerContext& worker, Connection& connection, std::size_t index)
      : worker_(worker), plan_(worker.spec.plan), connection_(connection), index_(index), threads_(worker.status) {}

  /// `states` last from one case to the next. Returns false if either end asked to stop before the measurement.
  [[nodiscard]] bool run(LaneStates& states);

 private:
  void report_rx_counter() const;
  void start_threads(LaneStates& states);
  [[nodiscard]] Measurement measure();
  void add_lane_results(Measurement& measurement);
  [[nodiscard]] PostedCounts posted_counts();
  void expect_counts(const PostedCounts& counts);
  void run_phase(Phase phase, std::string_view doing);
  void await_threads(std::string_view doing);

  const WorkerContext& worker_;
  const Plan& plan_;
  Connection& connection_;
  std::size_t index_;
  PollerThreads threads_;
  /// An exchange with the peer also ends if a polling thread fails.
  Peer::Wait wait_ = [this](int fd) {
    connection_.monitor().wait({fd, threads_.event_fd()});
    static_cast<void>(threads_.is_phase_done());
  };
};

}  // namespace fabperf
