#pragma once

#include "bench/suite/suite_runner.h"

namespace fabperf {

/// Shows how far a suite has got and how long it has left: as a bar on a terminal, and elsewhere as a line for each
/// tenth at most.
class Progress final : public SuiteObserver {
 public:
  Progress(const ResultBuilder& result, bool quiet) : result_(result), quiet_(quiet) {}

  void on_step(std::size_t index, double done_s, double step_s, double total_s) override;
  void on_failure(std::size_t index, const Problem& problem) override;
  void on_progress(double share) override;
  void on_waiting(const std::string& reason) override;
  void on_warning(const Problem& warning) override;

 private:
  const ResultBuilder& result_;
  bool quiet_;
  Deadline began_at_ = Steady::now();
  std::size_t index_ = 0;
  double done_s_ = 0;
  double step_s_ = 0;
  double total_s_ = 1;
  double time_ratio_ = 1;  ///< Real time over planned time, so far.
  Deadline shown_at_;
  int tenths_shown_ = -1;
  std::vector<std::string> shown_warnings_;
};

}  // namespace fabperf
