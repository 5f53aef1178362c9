#pragma once

#include <functional>

#include "bench/protocol/stock/records.h"
#include "common/socket.h"

namespace fabperf::stock {

// How a drop-in command finds its peer, before any worker is started.

/// The word on the command line that makes this program listen on rdma_cm.
inline constexpr const char* lookout_command = "internal-lookout";

/// Waits, for as long as it takes, for a client that has something to say; a port scan does not end the wait. With
/// `watches_rdma_cm` it throws if a stock client calls on the same port number through rdma_cm.
[[nodiscard]] Fd await_client(const std::string& bind, std::uint16_t port, bool watches_rdma_cm,
                              const std::function<void()>& on_listening);

/// The first step of perftest's handshake.
[[nodiscard]] Version trade_greetings(const Fd& socket, bool is_client, Duration patience);

/// The body of the lookout's process, which is apart because it opens a device.
void run_lookout();

}  // namespace fabperf::stock
