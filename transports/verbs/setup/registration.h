#pragma once

#include <infiniband/verbs.h>

#include "common/handle.h"
#include "transports/endpoint.h"

namespace fabperf::verbs {

struct Registration {
  Handle<ibv_mr> region;
  std::uint64_t address = 0;  ///< As requests must give it.
  const char* method = "pinned";
};

/// Throws unless the device can use this kind of memory for the request's operations.
void check_memory_kind(ibv_context* context, const Request& request);

/// A GPU's buffer goes through dma-buf, by the data-direct path where the NIC has one, and else through peer memory.
[[nodiscard]] Registration register_memory(const Handle<ibv_pd>& domain, const std::shared_ptr<Buffer>& buffer,
                                           MemoryKind::Type type, unsigned access, const std::string& action);

}  // namespace fabperf::verbs
