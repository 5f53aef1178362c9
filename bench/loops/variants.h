#pragma once

#include "bench/loops/stream.h"
#include "bench/loops/windowed.h"

namespace fabperf {

/// Picks the loop for a case, once, and calls `use(loop)`.
template <Lane L, class Use>
void with_loop(L& lane, const LoopConfig& config, LaneState& state, StopToken stop_token, Use use) {
  const auto build = [&]<class Loop>() {
    Loop loop(lane, config, state, stop_token);
    use(loop);
  };
  const auto round_trip = [&]<Arrival Seen>() {
    if (config.is_guarded()) {
      build.template operator()<Windowed<L, Seen>>();
    } else {
      build.template operator()<RoundTrip<L, Seen, false>>();
    }
  };
  if (config.streams && config.is_guarded()) {
    build.template operator()<Stream<L, true>>();
  } else if (config.streams) {
    build.template operator()<Stream<L, false>>();
  } else if (fetches(config.work.op)) {
    round_trip.template operator()<Arrival::completion>();
  } else if (notifies(config.work.op)) {
    round_trip.template operator()<Arrival::receive>();
  } else {
    round_trip.template operator()<Arrival::last_byte>();
  }
}

}  // namespace fabperf
