#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/json_fwd.h"

// What `doctor --limits` asks of a device, and what it finds.

namespace fabperf {

/// The most that the test may allocate at once.
struct CapacityBounds {
  std::uint64_t contexts = 256;
  std::uint64_t queue_pairs = 4096;
  std::uint64_t memory_bytes = std::uint64_t{1} << 30U;
};

struct ResourceLimit {
  std::uint64_t got = 0;
  std::uint64_t bound = 0;
  std::string stopped_by;  ///< "bound", "descriptors", "cgroup", "memlock" or "device".
  std::string limit;       ///< The same, for people.
  std::string fix;

  [[nodiscard]] bool reached_bound() const { return stopped_by == "bound"; }
};

struct Capacity {
  std::string device;
  ResourceLimit contexts;
  // Empty if the device could not be opened at all.
  std::optional<ResourceLimit> queue_pairs;
  std::optional<ResourceLimit> memory_bytes;
};

void to_json(Json& json, const Capacity& capacity);
void from_json(const Json& json, Capacity& capacity);

}  // namespace fabperf
