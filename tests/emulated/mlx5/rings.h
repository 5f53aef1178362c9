#pragma once

// What the kernel driver and the NIC of a ConnectX agree on. infiniband/mlx5dv.h has the layouts.

#include <cstdint>

namespace emulated::mlx5 {

/// A CQ's doorbell record is its consumer index, followed by its last request for an event.
inline constexpr std::uint64_t cq_arm_offset = 4;

/// Put in the second word of a new CQ. The driver's first request for an event is 0, which would otherwise not show.
inline constexpr std::uint32_t never_armed = ~0U;

/// How much of a message fits in a CQE.
inline constexpr std::uint32_t scatter_bytes = 32;

}  // namespace emulated::mlx5
