#include "transports/verbs/setup/capacity.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include "common/host.h"
#include "common/json.h"
#include "transports/host/diagnosis.h"
#include "transports/verbs/setup/device.h"

namespace fabperf::verbs {
namespace {

/// `more_locked` is about what the refused request would have added to the locked memory.
Json outcome(std::uint64_t got, std::uint64_t bound, int error, const std::string& device, std::uint64_t more_locked) {
  const auto stopped = [&](const char* by, const std::string& limit, const std::string& fix) -> Json {
    return {{"got", got}, {"bound", bound}, {"stopped_by", by}, {"limit", limit}, {"fix", or_null(fix)}};
  };
  const auto memlock = locked_memory_limit();
  if (error == 0) {
    return stopped("bound", "the bound of this test", "");
  }
  if (rlimit files{}; (error == EMFILE || error == ENFILE) && getrlimit(RLIMIT_NOFILE, &files) == 0) {
    return stopped("descriptors", fmt::format("the limit of {} open files", files.rlim_cur),
                   "ulimit -n 65536, or LimitNOFILE= for a service");
  }
  // The cgroup controller has an errno of its own.
  if (const std::string quota = rdma_cgroup_quota(device); error == EAGAIN && !quota.empty()) {
    return stopped("cgroup", "the RDMA cgroup (" + quota + ")",
                   fmt::format("echo '{} hca_handle=max hca_object=max' into that file", device));
  }
  if ((error == ENOMEM || error == EPERM) && memlock && pinned_memory() + more_locked > *memlock) {
    return stopped("memlock", "the limit of " + format_bytes(*memlock) + " on locked memory", memlock_fix);
  }
  return stopped("device", fmt::format("the device or its driver ({})", errno_text(error)),
                 "rdma resource show lists what others hold");
}

Json probe_contexts(const std::string& device, std::uint64_t bound, SetupMonitor& pulse) {
  const DeviceList list;
  ibv_device* const listed = list.find(device);
  std::vector<Handle<ibv_context>> held;
  int error = 0;
  while (held.size() < bound && error == 0) {
    pulse.step(fmt::format("opening {} for time {}", device, held.size() + 1));
    if (ibv_context* context = ibv_open_device(listed)) {
      held.push_back(own(context, "device", ibv_close_device));
    } else {
      error = errno;
    }
  }
  const std::uint64_t got = held.size();
  // Finding the cause needs a descriptor.
  held.clear();
  return outcome(got, bound, error, device, 0);
}

Json probe_queue_pairs(const Handle<ibv_pd>& domain, const std::string& device, std::uint64_t bound,
                       SetupMonitor& pulse) {
  const auto entries = std::min(2 * bound, static_cast<std::uint64_t>(query_device(domain->context).max_cqe));
  const auto completions = own(created(ibv_create_cq(domain->context, static_cast<int>(entries), nullptr, nullptr, 0),
                                       "creating a completion queue"),
                               "completion queue", ibv_destroy_cq, {domain});
  std::vector<Handle<ibv_qp>> held;
  int error = 0;
  while (held.size() < bound && error == 0) {
    pulse.step(fmt::format("creating queue pair {} on {}", held.size() + 1, device));
    ibv_qp_init_attr attributes{nullptr, completions.get(), completions.get(), nullptr, {1, 1, 1, 1, 0}, IBV_QPT_RC, 0};
    if (ibv_qp* made = ibv_create_qp(domain.get(), &attributes)) {
      held.push_back(own(made, "queue pair", ibv_destroy_qp, {domain, completions}));
    } else {
      error = errno;
    }
  }
  Json result = outcome(held.size(), bound, error, device, 4 * page_bytes());
  for (; !held.empty(); held.pop_back()) {
    pulse.step("destroying queue pairs on " + device);
  }
  return result;
}

Json probe_memory(const Handle<ibv_pd>& domain, const std::string& device, std::uint64_t wanted, SetupMonitor& pulse) {
  // Pinned pages cannot be reclaimed, so most of what is free stays free.
  const std::uint64_t bound = std::min(wanted, available_memory() / 4) / page_bytes() * page_bytes();
  std::vector<Handle<ibv_mr>> held;
  std::uint64_t got = 0;
  int error = 0;
  // After a refusal it goes on in smaller pieces, to find the edge.
  for (std::uint64_t piece = 64U << 20U; got < bound && piece >= page_bytes();) {
    pulse.step(fmt::format("registering memory with {}, after {}", device, format_bytes(got)));
    const auto buffer = std::make_shared<Buffer>(std::min(piece, bound - got));
    ibv_mr* region = ibv_reg_mr_iova2(domain.get(), buffer->data(), buffer->size(),
                                      reinterpret_cast<std::uintptr_t>(buffer->data()), IBV_ACCESS_LOCAL_WRITE);
    error = region == nullptr ? errno : 0;
    if (region == nullptr) {
      piece /= 2;
    } else {
      held.push_back(own(region, "memory region", ibv_dereg_mr, {domain, buffer}));
      got += buffer->size();
    }
  }
  return outcome(got, bound, error, device, page_bytes());
}

}  // namespace

Json probe_capacity(const std::string& device, const CapacityBounds& bounds, SetupMonitor& pulse) {
  Json found = {{"device", device}, {"contexts", probe_contexts(device, bounds.contexts, pulse)}};
  if (found.at("contexts").at("got") != 0) {
    const Handle<ibv_context> context = open_device(device);
    const auto domain = own(created(ibv_alloc_pd(context.get()), "allocating a protection domain"), "protection domain",
                            ibv_dealloc_pd, {context});
    found["queue_pairs"] = probe_queue_pairs(domain, device, bounds.queue_pairs, pulse);
    found["memory_bytes"] = probe_memory(domain, device, bounds.memory_bytes, pulse);
  }
  check_releases();
  return found;
}

}  // namespace fabperf::verbs
