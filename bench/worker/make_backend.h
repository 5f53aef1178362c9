#pragma once

#include "bench/loops/case_runner.h"
#include "bench/worker/backends.h"
#include "common/json.h"

namespace fabperf {

/// `E` is an Endpoint with a `with_lane(index, visit)` and a static `inventory()`.
template <class E>
[[nodiscard]] Backend make_backend(std::string_view name) {
  Backend backend{name, ""};
  backend.open = [](const Request& request, SetupMonitor& pulse) -> std::unique_ptr<Endpoint> {
    return std::make_unique<E>(request, pulse);
  };
  backend.run_lane = [](Endpoint& endpoint, LaneJob& job) {
    static_cast<E&>(endpoint).with_lane(job.index, [&](auto& lane) { perform(lane, job); });
  };
  backend.inventory = E::inventory;
  if constexpr (requires { E::ports(); }) {
    backend.ports = E::ports;
    backend.capacity = E::capacity;
  }
  if constexpr (requires { &E::turn_away_caller; }) {
    backend.turn_away_caller = E::turn_away_caller;
  }
  return backend;
}

}  // namespace fabperf
