#pragma once

#include <atomic>
#include <thread>

#include "bench/control/control.h"

namespace fabperf {

/// The background traffic of `lat --load`. It is an ordinary endless run, with workers and a connection of its own and
/// a supervisor on a thread.
class Load final : Listener {
 public:
  /// Returns once traffic is flowing, at the plan's one rate. Throws if it cannot be started.
  Load(const Plan& plan, const Destination& destination, Observer& observer);
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;
  ~Load() override { stop(); }

  void stop();
  // Once it has stopped:
  [[nodiscard]] LoadFigures figures() const;
  [[nodiscard]] const std::optional<Problem>& problem() const { return problem_; }

 private:
  void on_report(Side from, const Report& report) override;
  void on_tick(const SharedStatus& status) override;

  Observer& observer_;
  Control control_;
  RunSpec spec_;
  EndMeasurements measured_;
  std::optional<Problem> problem_;
  std::atomic<bool> started_{false};
  std::atomic<bool> stopping_{false};
  std::thread supervisor_;
};

}  // namespace fabperf
