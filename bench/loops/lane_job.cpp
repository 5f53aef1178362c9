#include "bench/loops/lane_job.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include "common/error.h"

namespace fabperf {

Interference Interference::so_far() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  timespec on_cpu{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &on_cpu);
  return {static_cast<std::uint64_t>(usage.ru_nivcsw),
          Steady::now().time_since_epoch() - std::chrono::seconds(on_cpu.tv_sec) - Duration(on_cpu.tv_nsec)};
}

void check_arrivals(std::uint64_t arrived, std::uint64_t expected) {
  if (arrived != expected) {
    throw Error({Exit::corrupt,
                 "corrupt_data",
                 fmt::format("{} messages arrived where {} were sent", arrived, expected),
                 "something delivered a message twice; suspect the provider or the NIC's firmware",
                 {}});
  }
}

void accept_shortened(Flow& flow, const RunLength& extent) {
  if (Duration(flow.elapsed_ns) < extent.duration / 2) {
    throw peer_error("flag_mismatch",
                     fmt::format("the peer stopped after {:.2f} of the {:g} seconds to be measured",
                                 to_seconds(Duration(flow.elapsed_ns)), to_seconds(extent.duration)),
                     "a stock peer needs the same -D and -f");
  }
  flow.complete = true;
}

}  // namespace fabperf
