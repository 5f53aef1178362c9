#pragma once

#include <cstdint>
#include <string>

#include "common/channel.h"
#include "common/error.h"

namespace fabperf {

inline constexpr std::uint16_t default_port = 19515;
inline constexpr int protocol_version = 1;

/// Waits for the next message. Throws on a stop request, a closed connection or the deadline; `peer` is for the error.
[[nodiscard]] Json await_message(Channel& channel, Duration timeout, const std::string& peer);

}  // namespace fabperf
