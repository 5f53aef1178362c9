#pragma once

#include "bench/worker/context.h"

namespace fabperf {

/// Shows the main thread's progress to the supervisor, and watches for failures while that thread waits.
class Monitor final : public SetupMonitor {
 public:
  using LapHandler = std::function<void(std::string_view part, Duration took)>;

  Monitor(const WorkerContext& worker, LapHandler on_lap) : worker_(worker), on_lap_(std::move(on_lap)) {}

  void step(std::string_view doing) override;
  void check() override;
  void lap(std::string_view part, Duration took) override;

  /// From now on, `wait` also throws this endpoint's asynchronous errors.
  void watch_device(Endpoint& endpoint, const Location& location);
  void unwatch_device() { watched_ = nullptr; }

  /// Sleeps until one of `fds` may be readable. Throws if the device or the peer fails, or the run is abandoned.
  void wait(std::vector<int> fds);
  /// Begins the step "waiting for the server (`topic`)", and returns the Wait for that exchange.
  [[nodiscard]] Peer::Wait waiting_for(std::string_view topic);

 private:
  const WorkerContext& worker_;
  LapHandler on_lap_;
  Endpoint* watched_ = nullptr;
  std::string device_name_;
  Path verbs_folder_;  ///< In sysfs. It goes when the device is removed.
};

}  // namespace fabperf
