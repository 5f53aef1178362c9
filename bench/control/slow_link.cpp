#include "bench/control/slow_link.h"

#include <utility>

namespace fabperf {

bool SlowLink::is_moving() {
  // More than heartbeats and address resolution add up to between two readings.
  constexpr std::uint64_t least_bytes = 2048;
  const auto reading = counter_.file.empty() ? std::nullopt : read_number(counter_.file);
  const auto before = std::exchange(last_reading_, reading);
  const std::uint64_t bytes = reading && before && *reading > *before
                                  ? static_cast<std::uint64_t>(*reading - *before) * counter_.unit_bytes
                                  : 0;
  seen_bytes_ += bytes;
  return bytes >= least_bytes && seen_bytes_ <= 2 * counter_.in_flight_bytes;
}

}  // namespace fabperf
