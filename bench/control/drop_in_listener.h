#pragma once

#include <functional>

#include "common/socket.h"

// How a drop-in's server waits for its client, before any worker is started.

namespace fabperf {

/// Waits with no time limit for a client that sends data, so a port scan does not end the wait. With `watches_rdma_cm`,
/// it throws if a stock client connects to the same port number through rdma_cm.
[[nodiscard]] Fd await_client(const std::string& bind, std::uint16_t port, bool watches_rdma_cm,
                              const std::function<void()>& on_listening);

/// The argument that makes this program call run_cm_listener. That needs its own process, because it opens a device.
inline constexpr const char* cm_listener_command = "internal-cm-listener";
void run_cm_listener();

}  // namespace fabperf
