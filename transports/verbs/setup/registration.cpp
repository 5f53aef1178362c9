#include "transports/verbs/setup/registration.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <climits>

#include "common/error.h"
#include "common/gpu.h"
#include "transports/verbs/setup/device.h"

namespace fabperf::verbs {
namespace {

std::uint64_t address_of(const Buffer& buffer) { return reinterpret_cast<std::uintptr_t>(buffer.data()); }

ibv_mr* pin(ibv_pd* domain, const Buffer& buffer, unsigned access) {
  // This entry point is the one that knows the optional flags, relaxed ordering among them.
  return ibv_reg_mr_iova2(domain, buffer.data(), buffer.size(), address_of(buffer), access);
}

/// mlx5's own functions are looked up, not linked: older releases lack them, and other NICs do not need the library.
template <class Function>
Function* mlx5_function(const char* name) {
  void* found = dlsym(RTLD_DEFAULT, name);
  if (void* library = found == nullptr ? dlopen("libmlx5.so.1", RTLD_NOW | RTLD_NOLOAD) : nullptr) {
    found = dlsym(library, name);
    dlclose(library);
  }
  return reinterpret_cast<Function*>(found);
}

ibv_mr* register_data_direct(ibv_pd* domain, const Buffer& buffer, unsigned access) {
  constexpr int data_direct = 1;  // MLX5DV_REG_DMABUF_ACCESS_DATA_DIRECT
  const auto find_path = mlx5_function<int(ibv_context*, char*, std::size_t)>("mlx5dv_get_data_direct_sysfs_path");
  const auto register_range =
      mlx5_function<ibv_mr*(ibv_pd*, std::uint64_t, std::size_t, std::uint64_t, int, int, int)>("mlx5dv_reg_dmabuf_mr");
  std::array<char, PATH_MAX> path{};
  if (query_device(domain->context).vendor_id != mellanox || find_path == nullptr || register_range == nullptr ||
      find_path(domain->context, path.data(), path.size()) != 0) {
    return nullptr;
  }
  const Gpu::Export range = buffer.gpu()->export_range(buffer.data(), buffer.size(), true);
  return range.file ? register_range(domain, range.offset, buffer.size(), address_of(buffer), range.file.get(),
                                     static_cast<int>(access), data_direct)
                    : nullptr;
}

std::pair<ibv_mr*, const char*> register_gpu(ibv_pd* domain, const Buffer& buffer, unsigned access,
                                             const std::string& action) {
  if (ibv_mr* region = register_data_direct(domain, buffer, access)) {
    return {region, "data_direct"};
  }
  Gpu::Export range = buffer.gpu()->export_range(buffer.data(), buffer.size(), false);
  if (range.file) {
    if (ibv_mr* region = ibv_reg_dmabuf_mr(domain, range.offset, buffer.size(), address_of(buffer), range.file.get(),
                                           static_cast<int>(access))) {
      return {region, "dmabuf"};
    }
    range.refusal = errno_text(errno) + ": it needs Linux 5.12 and a NIC driver that has it";
  }
  if (ibv_mr* region = pin(domain, buffer, access)) {
    return {region, "peer_memory"};
  }
  const std::string refusal = errno_text(errno);
  throw machine_error("no_gpu_direct",
                      fmt::format("{} failed for {}, through dma-buf ({}) and through peer memory ({})", action,
                                  buffer.gpu()->kind().text(), range.refusal, refusal),
                      buffer.gpu()->kind().type == MemoryKind::cuda
                          ? "supply what dma-buf lacks, or modprobe nvidia_peermem, which needs NVIDIA's OFED"
                          : "supply what dma-buf lacks, or use AMD's amdgpu-dkms with an OFED that has peer memory");
}

}  // namespace

void check_memory_kind(ibv_context* context, const Request& request) {
  if (request.memory.type != MemoryKind::odp) {
    return;
  }
  constexpr std::array<unsigned, all_ops.size()> needs{IBV_ODP_SUPPORT_SEND,   IBV_ODP_SUPPORT_WRITE,
                                                       IBV_ODP_SUPPORT_WRITE,  IBV_ODP_SUPPORT_READ,
                                                       IBV_ODP_SUPPORT_ATOMIC, IBV_ODP_SUPPORT_ATOMIC};
  ibv_device_attr_ex device{};
  check(ibv_query_device_ex(context, nullptr, &device), "querying the device");
  const auto& by_type = device.odp_caps.per_transport_caps;
  const unsigned has = std::array{by_type.rc_odp_caps, by_type.uc_odp_caps, by_type.ud_odp_caps}.at(
      static_cast<std::size_t>(request.qp_type));
  const unsigned receiving = request.shares_receives ? IBV_ODP_SUPPORT_SRQ_RECV : IBV_ODP_SUPPORT_RECV;
  for (const Op op : request.ops()) {
    const unsigned needed = needs.at(static_cast<std::size_t>(op)) | (op == Op::send ? receiving : 0U);
    if ((device.odp_caps.general_caps & IBV_ODP_SUPPORT) == 0 || (has & needed) != needed) {
      refuse_option(fmt::format("{} has no on-demand paging for a {} on {}", ibv_get_device_name(context->device),
                                name_of(op), name_of(request.qp_type)),
                    "use host or huge memory; `ibv_devinfo -v` lists what it has");
    }
  }
}

Registration register_memory(const Handle<ibv_pd>& domain, const std::shared_ptr<Buffer>& buffer, MemoryKind::Type type,
                             unsigned access, const std::string& action) {
  std::pair<ibv_mr*, const char*> made;
  if (buffer->gpu() != nullptr) {
    made = register_gpu(domain.get(), *buffer, access, action);
  } else if (type == MemoryKind::null) {
    made = {ibv_alloc_null_mr(domain.get()), "null"};
    if (made.first == nullptr && errno == EOPNOTSUPP) {
      refuse_option(fmt::format("{} has no null memory region", ibv_get_device_name(domain->context->device)),
                    "use host memory; mlx5 devices have one");
    }
  } else if (type == MemoryKind::odp) {
    made = {pin(domain.get(), *buffer, access | IBV_ACCESS_ON_DEMAND), "on_demand"};
  } else {
    made = {pin(domain.get(), *buffer, access), "pinned"};
  }
  return {own(created(made.first, action), "memory region", ibv_dereg_mr, {domain, buffer}), address_of(*buffer),
          made.second};
}

}  // namespace fabperf::verbs
