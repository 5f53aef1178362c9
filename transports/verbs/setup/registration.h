#pragma once

#include "transports/endpoint.h"
#include "transports/verbs/datapath/lane.h"
#include "transports/verbs/setup/device.h"

namespace fabperf::verbs {

inline constexpr const char* data_direct_method = "data_direct";

struct Registration {
  Handle<ibv_mr> region;      ///< Null for a buffer that this end does not need.
  std::uint64_t address = 0;  ///< As work requests must give it.
  const char* method = "pinned";

  [[nodiscard]] Region with_lkey(std::uint64_t offset = 0) const {
    return region ? Region{address + offset, region->lkey} : Region{};
  }
  [[nodiscard]] Region with_rkey() const { return {address, region ? region->rkey : 0}; }
};

/// The fewest IBV_ACCESS_* flags that a run needs, for each buffer of Memory and for qp_access_flags.
struct AccessFlags {
  unsigned local = 0;
  unsigned exposed = 0;
  unsigned mailboxes = 0;
  unsigned queue_pair = 0;
};

[[nodiscard]] AccessFlags access_flags(const Device& device, const Request& request, const Shape& shape);

/// The sysfs folder of the PCI function through which data direct reaches a GPU; empty if the device has none.
[[nodiscard]] Path data_direct_folder(const Device& device);

/// For GPU memory it tries mlx5's data direct, then dma-buf, then peer memory.
[[nodiscard]] Registration register_memory(const Device& device, const Handle<ibv_pd>& domain,
                                           const std::shared_ptr<Buffer>& buffer, MemoryKind::Type type,
                                           unsigned access, const std::string& action);

}  // namespace fabperf::verbs
