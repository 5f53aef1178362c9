#pragma once

#include <cstdint>
#include <string>

#include "common/channel.h"
#include "common/error.h"

// What client and server share of the control protocol, which docs/protocol.md describes.

namespace fabperf {

inline constexpr std::uint16_t default_port = 19515;
inline constexpr int protocol_version = 1;

/// Waits for the next message. Throws on a stop request, a closed connection or the deadline; `peer` is for the text.
[[nodiscard]] Json await_message(Channel& channel, Duration patience, const std::string& peer);

/// Tells the peer why there will be no run. Closing with its messages unread could discard ours, so they are drained.
void turn_away(Channel& peer, const Problem& problem);

}  // namespace fabperf
