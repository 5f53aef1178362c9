#include "bench/control/slow_link.h"

#include "common/json.h"

namespace fabperf {

void SlowLink::watch(const Json& odometer) {
  file_ = odometer.at("file").get<std::string>();
  odometer.at("unit_bytes").get_to(unit_bytes_);
  odometer.at("in_flight_bytes").get_to(in_flight_bytes_);
}

bool SlowLink::is_moving() {
  // More than heartbeats and address resolution add up to between two readings.
  constexpr std::uint64_t least_bytes = 2048;
  const auto reading = file_.empty() ? std::nullopt : read_number(file_);
  const auto before = std::exchange(last_reading_, reading);
  const std::uint64_t bytes =
      reading && before && *reading > *before ? static_cast<std::uint64_t>(*reading - *before) * unit_bytes_ : 0;
  seen_bytes_ += bytes;
  return bytes >= least_bytes && seen_bytes_ <= 2 * in_flight_bytes_;
}

}  // namespace fabperf
