#pragma once

#include "bench/loops/meter.h"

namespace fabperf {

/// Records one round trip, from two readings of the clock.
inline void record_sample(Meter& meter, std::uint64_t sent, std::uint64_t answered) {
  Flow& flow = meter.flow;
  const std::uint64_t round_trip_ns = meter.clock.to_ns(answered - sent);
  flow.round_trips.record(round_trip_ns);
  if (meter.sample_log != nullptr) {
    *meter.sample_log++ = round_trip_ns;
  }
  flow.elapsed_ns = meter.clock.to_ns(answered - meter.start);
  flow.series.at(flow.elapsed_ns).record(round_trip_ns);
  ++flow.messages;
}

}  // namespace fabperf
