#pragma once

#include "bench/doctor/trials.h"

namespace fabperf {

/// What `doctor --bundle` adds to the doctor's report. Each step is in the report as soon as it ends, so that an
/// interrupted bundle keeps it. A step throws only for a stop request.
class Bundle {
 public:
  /// `checkpoint` is called after each run.
  Bundle(Json& report, std::function<void()> checkpoint);

  void describe_devices(const Inventory& inventory);
  /// Runs `bw` and `lat` with --verify, for each operation and each post API.
  [[nodiscard]] Findings verify(const TrialPath& path, const Destination& destination);
  /// Runs a few tests with both tools, in loopback on the first of these paths that uses verbs.
  [[nodiscard]] Findings compare_with_perftest(const std::vector<TrialPath>& paths);

  [[nodiscard]] bool found_corruption() const { return found_corruption_; }

 private:
  [[nodiscard]] Findings verify_post_api(const TrialPath& path, const Plan& base, const Destination& destination);

  Json& report_;
  std::function<void()> checkpoint_;
  bool found_corruption_ = false;
};

}  // namespace fabperf
