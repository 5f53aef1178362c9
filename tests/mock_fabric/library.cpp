// Discovery, and the life of each object.

#include <dlfcn.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>

#include "tests/mock_fabric/mock.h"

namespace mock {
namespace {

constexpr int demanded_mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;

template <class Function>
Function real(const char* name) {
  static void* const library = dlopen(REAL_LIBFABRIC, RTLD_NOW | RTLD_LOCAL);
  demand(library != nullptr, "the real libfabric cannot be loaded");
  return reinterpret_cast<Function>(dlsym(library, name));
}

void replace(char*& text, const char* with) {
  std::free(text);
  text = with == nullptr ? nullptr : strdup(with);
}

/// What the real provider must be shown in place of an entry of ours.
struct RealInfo {
  explicit RealInfo(const fi_info* shown) : info(fi_dupinfo(shown)) {
    replace(info->fabric_attr->prov_name, "shm");
    replace(info->domain_attr->name, info->domain_attr->name == nullptr ? nullptr : "shm");
    info->ep_attr->type = provider_name() == "opx" ? FI_EP_RDM : info->ep_attr->type;
    info->tx_attr->msg_order &= FI_ORDER_SAS;
    info->rx_attr->msg_order &= FI_ORDER_SAS;
    info->ep_attr->max_order_raw_size = 0;
    info->mode = 0;
    // Without virtual addresses, as on Slingshot.
    info->domain_attr->mr_mode = 0;
  }
  RealInfo(const RealInfo&) = delete;
  RealInfo& operator=(const RealInfo&) = delete;
  ~RealInfo() { fi_freeinfo(info); }

  fi_info* info;
};

// The provider has one table of each kind, whatever the object.
fi_ops_fabric fabric_ops;
fi_ops_domain domain_ops;
fi_ops_mr mr_ops;
const fi_ops_fabric* real_fabric_ops;
const fi_ops_domain* real_domain_ops;
const fi_ops_mr* real_mr_ops;

void patch_region(Region& region) {
  region.real_base = patch(region.mr->fid.ops, region.base);
  region.base.bind = [](fid* mr, fid* ep, std::uint64_t /*flags*/) {
    const std::lock_guard guard(state().lock);
    demand(state().endpoints.at(ep).enabled, "a region was bound to an endpoint that is not enabled");
    state().regions.at(mr).endpoint = ep;
    return 0;
  };
  region.base.control = [](fid* mr, int command, void* /*argument*/) {
    const std::lock_guard guard(state().lock);
    Region& own = state().regions.at(mr);
    demand(command == FI_ENABLE && own.endpoint != nullptr, "a region was enabled before it was bound");
    own.enabled = true;
    own.mr->key = own.key;
    return 0;
  };
  region.base.close = [](fid* mr) {
    const std::lock_guard guard(state().lock);
    const auto entry = state().regions.extract(mr);
    entry.mapped().mr->key = entry.mapped().key;
    entry.mapped().mr->mem_desc = entry.mapped().real_descriptor;
    mr->ops = entry.mapped().real_base;
    return fi_close(mr);
  };
}

bool is_on_gpu(const void* buffer) {
  void* runtime = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return runtime != nullptr &&
         reinterpret_cast<void* (*)(const void*)>(dlsym(runtime, "mock_gpu_backing"))(buffer) != nullptr;
}

std::atomic<bool> has_hmem{false};

int register_region(fid* domain, const void* buffer, size_t length, std::uint64_t access, std::uint64_t offset,
                    std::uint64_t /*requested_key*/, std::uint64_t flags, fid_mr** mr, void* context) {
  const std::lock_guard guard(state().lock);
  const std::uint64_t key = state().random() >> 1U;
  if (const int status = real_mr_ops->reg(domain, buffer, length, access, offset, key, flags, mr, context);
      status != 0) {
    return status;
  }
  Region& region = state().regions[&(*mr)->fid];
  region = {{}, nullptr, *mr, (*mr)->mem_desc, key, static_cast<const char*>(buffer), length, access};
  (*mr)->key = FI_KEY_NOTAVAIL;
  (*mr)->mem_desc = &region;
  patch_region(region);
  return 0;
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** ep, void* context) {
  const std::lock_guard guard(state().lock);
  if (const int status = real_domain_ops->endpoint(domain, RealInfo(info).info, ep, context); status != 0) {
    return status;
  }
  Endpoint& endpoint = state().endpoints[&(*ep)->fid];
  endpoint.real_base = patch((*ep)->fid.ops, endpoint.base);
  endpoint.base.bind = [](fid* self, fid* bound, std::uint64_t flags) {
    const std::lock_guard inner(state().lock);
    Endpoint& own = state().endpoints.at(self);
    if (bound->fclass == FI_CLASS_CQ && (flags & FI_TRANSMIT) != 0) {
      own.queue = &state().queues.at(bound);
      own.selective = (flags & FI_SELECTIVE_COMPLETION) != 0;
    }
    return own.real_base->bind(self, bound, flags);
  };
  endpoint.base.control = [](fid* self, int command, void* argument) {
    const std::lock_guard inner(state().lock);
    Endpoint& own = state().endpoints.at(self);
    const int status = own.real_base->control(self, command, argument);
    if (command == FI_ENABLE && status == 0) {
      own.enabled = true;
      patch_transfers(reinterpret_cast<fid_ep*>(self), own);
    }
    return status;
  };
  endpoint.base.close = [](fid* self) {
    const std::lock_guard inner(state().lock);
    demand(std::ranges::none_of(state().regions, [&](const auto& entry) { return entry.second.endpoint == self; }),
           "an endpoint was closed before its regions");
    std::erase_if(state().contexts, [&](const auto& entry) { return entry.second == self; });
    const auto entry = state().endpoints.extract(self);
    return entry.mapped().real_base->close(self);
  };
  return 0;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) {
  if (const char* log = std::getenv("MOCK_FABRIC_VNIS"), *vnis = std::getenv("SLINGSHOT_VNIS");
      log != nullptr && vnis != nullptr) {
    std::ofstream(log, std::ios::app) << std::strtol(vnis, nullptr, 10) << '\n';
  }
  if (const int status = real_fabric_ops->domain(fabric, RealInfo(info).info, domain, context); status != 0) {
    return status;
  }
  real_domain_ops = patch((*domain)->ops, domain_ops);
  real_mr_ops = patch((*domain)->mr, mr_ops);
  mr_ops.reg = [](fid* self, const void* buffer, size_t length, std::uint64_t access, std::uint64_t offset,
                  std::uint64_t key, std::uint64_t flags, fid_mr** mr, void* own) {
    demand(!is_on_gpu(buffer), "GPU memory was registered as the host's");
    return register_region(self, buffer, length, access, offset, key, flags, mr, own);
  };
  mr_ops.regattr = [](fid* self, const fi_mr_attr* attributes, std::uint64_t flags, fid_mr** mr) {
    const iovec& range = *attributes->mr_iov;
    demand(has_hmem && attributes->iface == FI_HMEM_CUDA && is_on_gpu(range.iov_base),
           "FI_HMEM was not asked for, or the memory is not CUDA's");
    return register_region(self, range.iov_base, range.iov_len, attributes->access, 0, 0, flags, mr, nullptr);
  };
  domain_ops.endpoint = open_endpoint;
  domain_ops.cq_open = [](fid_domain* self, fi_cq_attr* attributes, fid_cq** cq, void* cq_context) {
    demand(attributes->format == FI_CQ_FORMAT_DATA, "only FI_CQ_FORMAT_DATA is mocked");
    const int status = real_domain_ops->cq_open(self, attributes, cq, cq_context);
    if (status == 0) {
      patch_queue(*cq);
    }
    return status;
  };
  return 0;
}

}  // namespace

void demand(bool holds, const char* rule) {
  if (!holds) {
    std::cerr << "mock fabric: " << rule << '\n';
    std::abort();
  }
}

const std::string& provider_name() {
  static const char* const asked = std::getenv("MOCK_FABRIC");
  static const std::string name = asked == nullptr ? "mock" : asked;
  return name;
}

State& state() {
  static State all;
  return all;
}

}  // namespace mock

using namespace mock;

extern "C" {

std::uint32_t fi_version() { return real<decltype(&fi_version)>("fi_version")(); }

const char* fi_strerror(int errnum) { return real<decltype(&fi_strerror)>("fi_strerror")(errnum); }

fi_info* fi_dupinfo(const fi_info* info) { return real<decltype(&fi_dupinfo)>("fi_dupinfo")(info); }

void fi_freeinfo(fi_info* info) { real<decltype(&fi_freeinfo)>("fi_freeinfo")(info); }

int fi_getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags, const fi_info* hints,
               fi_info** info) {
  const char* wanted = hints->fabric_attr->prov_name;
  const std::string& name = provider_name();
  if ((wanted != nullptr && wanted != name) || (hints->mode & FI_CONTEXT2) == 0 ||
      (hints->domain_attr->mr_mode & demanded_mr_mode) != demanded_mr_mode ||
      ((hints->tx_attr->msg_order & ~FI_ORDER_SAS) != 0 && name != "opx" && name != "psm2")) {
    return -FI_ENODATA;
  }
  const RealInfo asked(hints);
  has_hmem = has_hmem || ((hints->caps & FI_HMEM) != 0 && (hints->domain_attr->mr_mode & FI_MR_HMEM) != 0);
  asked.info->caps &= ~FI_HMEM;
  const int status = real<decltype(&fi_getinfo)>("fi_getinfo")(version, node, service, flags, asked.info, info);
  for (fi_info* entry = status == 0 ? *info : nullptr; entry != nullptr; entry = entry->next) {
    replace(entry->fabric_attr->prov_name, name.c_str());
    entry->mode = FI_CONTEXT2;
    entry->domain_attr->mr_mode = demanded_mr_mode;
    entry->tx_attr->msg_order = entry->rx_attr->msg_order = FI_ORDER_SAS;
    entry->tx_attr->inject_size = 32;
    if (name == "opx") {
      entry->ep_attr->type = hints->ep_attr->type;
    } else if (name == "psm2") {
      entry->tx_attr->msg_order |= FI_ORDER_RMA_RAW;
      entry->ep_attr->max_order_raw_size = psm2_ordered_bytes;
    } else if (name == "cxi") {
      replace(entry->domain_attr->name, "cxi0");
    }
  }
  return status;
}

int fi_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  std::string name = "shm";
  fi_fabric_attr renamed = *attr;
  renamed.prov_name = name.data();
  const int status = real<decltype(&fi_fabric)>("fi_fabric")(&renamed, fabric, context);
  if (status == 0) {
    real_fabric_ops = patch((*fabric)->ops, fabric_ops);
    fabric_ops.domain = open_domain;
  }
  return status;
}

}  // extern "C"
