#pragma once

#include "bench/loops/queues.h"
#include "bench/loops/stop.h"

namespace fabperf {

/// The base of both loops: it holds the lane and the counts, and keeps receives posted for the peer.
template <class Lane, class Features>
class LoopBase {
 public:
  LoopBase(Lane& lane, const LoopParams& params, QueueCounts& counts, StopToken stop, Features features)
      : lane_(lane), params_(params), counts_(counts), stop_(stop), features_(std::move(features)) {}

  /// The lane calls these two from `poll`.
  void on_arrived(std::uint32_t link, std::uint64_t bytes) {
    if (features_.on_arrived(link, bytes)) {
      ++counts_.receives[link].arrived;
      ++counts_.arrived;
      counts_.to_refill.add(link);
    }
  }
  void on_control_done(std::uint32_t link) { features_.on_control_done(link); }

  /// Replaces the receives that have been used. Returns false if the lane was too busy to take them all.
  bool refill() {
    features_.before_refill();
    if (!counts_.to_refill.empty()) {
      counts_.to_refill.remove_if([this](std::uint32_t link) {
        const bool full = params_.receive_slots == 0 ||
                          (features_.places_receives() ? features_.post_receives(link) : post_receives(link));
        features_.after_refill(link);
        return full;
      });
    }
    return counts_.to_refill.empty();
  }

 protected:
  [[nodiscard]] bool report_and_check_stop() const {
    return stop_.report_and_check_stop(counts_.completed + counts_.arrived + features_.waits());
  }

  Lane& lane_;
  const LoopParams params_;
  QueueCounts& counts_;
  StopToken stop_;
  Features features_;

 private:
  bool post_receives(std::uint32_t link) {
    const std::uint32_t batch = params_.work.receive_batch;
    std::uint32_t taken = batch;
    for (RecvCounts& own = counts_.receives[link];
         taken == batch && own.posted + batch <= own.arrived + params_.receive_slots; own.posted += taken) {
      taken = lane_.refill(link, batch);
    }
    return taken == batch;
  }
};

}  // namespace fabperf
