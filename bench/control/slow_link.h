#pragma once

#include <optional>

#include "bench/protocol/report.h"
#include "common/files.h"

namespace fabperf {

/// Tells a link that is slow from one that is stuck. One large message may take longer than the timeout, so while
/// nothing completes, bytes that still reach the port count as progress. Other traffic reaches it too, so they count
/// only until everything in flight could have come.
class SlowLink {
 public:
  void watch(const RxCounterReport& counter) { counter_ = counter; }
  void on_completion() {
    last_reading_.reset();
    seen_bytes_ = 0;
  }
  /// Reads the counter, so it is for when a run has stalled.
  [[nodiscard]] bool is_moving();

 private:
  RxCounterReport counter_;
  std::uint64_t seen_bytes_ = 0;
  std::optional<std::int64_t> last_reading_;
};

}  // namespace fabperf
