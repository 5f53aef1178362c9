#include "bench/worker/lane_job.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include "common/error.h"

namespace fabperf {

std::uint64_t thread_preemptions() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return static_cast<std::uint64_t>(usage.ru_nivcsw);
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

}  // namespace fabperf
