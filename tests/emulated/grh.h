#pragma once

#include <array>
#include <cstdint>

#include "tests/emulated/port.h"

namespace emulated {

/// The first 40 bytes of a datagram's receive buffer.
using Grh = std::array<std::uint8_t, sizeof(ibv_grh)>;

/// An InfiniBand GRH or an IPv6 header. For RoCE v2 over IPv4, the IPv4 header is in the last 20 bytes.
Grh make_grh(const Gid& source, const Route& route, std::uint64_t message_bytes);

}  // namespace emulated
