#pragma once

#include "bench/loops/stream.h"
#include "bench/loops/windowed.h"

namespace fabperf {

/// Picks the loop for a case, once, and calls `use(loop)`.
template <Lane L, class Use>
void with_loop(L& lane, const Script& script, LaneState& state, Lifeline lifeline, Use use) {
  const auto build = [&]<class Loop>() {
    Loop loop(lane, script, state, lifeline);
    use(loop);
  };
  const auto round_trip = [&]<Arrival Seen>() {
    if (script.is_guarded()) {
      build.template operator()<Windowed<L, Seen>>();
    } else {
      build.template operator()<RoundTrip<L, Seen, false>>();
    }
  };
  if (script.streams && script.is_guarded()) {
    build.template operator()<Stream<L, true>>();
  } else if (script.streams) {
    build.template operator()<Stream<L, false>>();
  } else if (fetches(script.work.op)) {
    round_trip.template operator()<Arrival::completion>();
  } else if (notifies(script.work.op)) {
    round_trip.template operator()<Arrival::receive>();
  } else {
    round_trip.template operator()<Arrival::last_byte>();
  }
}

}  // namespace fabperf
