#pragma once

#include <optional>

#include "bench/protocol/report.h"
#include "common/files.h"

namespace fabperf {

/// Distinguishes a slow link from a stuck one. One large message may take longer than the timeout, so while nothing
/// completes, bytes received by the port count as progress. The port also receives other traffic, so they count only
/// up to twice the bytes in flight.
class SlowLink {
 public:
  void watch(const RxCounterReport& counter) { counter_ = counter; }
  void on_completion() {
    last_reading_.reset();
    seen_bytes_ = 0;
  }
  /// Reads the counter from sysfs, so call it only when a run has stalled.
  [[nodiscard]] bool is_moving();

 private:
  RxCounterReport counter_;
  std::uint64_t seen_bytes_ = 0;
  std::optional<std::int64_t> last_reading_;
};

}  // namespace fabperf
