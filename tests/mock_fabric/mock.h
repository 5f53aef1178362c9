#pragma once

// A libfabric.so.1 with one provider, "mock", that enforces the rules of EFA and Slingshot that shm does not. It
// carries the data through the real library's shm provider, whose function tables it patches. A broken rule aborts the
// process.
//
//   FI_CONTEXT2      each request needs a context of its own, which is overwritten until the request completes
//   FI_MR_LOCAL      local memory needs a descriptor that covers it, with the right access
//   FI_MR_ENDPOINT   a region is bound to an enabled endpoint, enabled, used only there, and closed before it
//   FI_MR_PROV_KEY   keys are the provider's, 64 bits wide, and unknown until the region is enabled
//   no ordering      completions are shuffled, and a write is proved only by FI_DELIVERY_COMPLETE
//   -FI_EAGAIN       a share of all posts is refused
//   FI_MORE          a batch must end before the queue is read
//
// MOCK_FABRIC gives it the name and the quirks of a real provider:
//
//   opx    it echoes any endpoint type that is hinted, has no passive endpoints, and ignores hints of ordering
//   psm2   it orders a read after a write only up to 4,096 bytes
//   cxi    its device is cxi0, fi_writemsg refuses FI_REMOTE_CQ_DATA, and it adds its VNI to the file MOCK_FABRIC_VNIS

#include <rdma/fi_atomic.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include <map>
#include <mutex>
#include <random>
#include <string>
#include <vector>

namespace mock {

void demand(bool holds, const char* rule);

const std::string& provider_name();
inline constexpr std::size_t psm2_ordered_bytes = 4096;

/// Points `table` at `copy`, which starts out equal to it, and returns the original.
template <class Table>
Table* patch(Table*& table, Table& copy) {
  Table* original = table;
  copy = *original;
  table = &copy;
  return original;
}

struct Region {
  fi_ops base{};
  fi_ops* real_base = nullptr;
  fid_mr* mr = nullptr;
  void* real_descriptor = nullptr;
  std::uint64_t key = 0;
  const char* begin = nullptr;
  std::size_t length = 0;
  std::uint64_t access = 0;
  const fid* endpoint = nullptr;
  bool enabled = false;
};

struct Queue {
  fi_ops_cq ops{};
  fi_ops_cq* real_ops = nullptr;
  std::vector<fi_cq_data_entry> held;
  bool batch_is_open = false;
};

struct Endpoint {
  fi_ops base{};
  fi_ops_msg msg{};
  fi_ops_rma rma{};
  fi_ops_atomic atomic{};
  fi_ops* real_base = nullptr;
  fi_ops_msg* real_msg = nullptr;
  fi_ops_rma* real_rma = nullptr;
  fi_ops_atomic* real_atomic = nullptr;
  Queue* queue = nullptr;
  bool enabled = false;
  bool selective = false;
};

/// Everything, under one lock: this is for finding faults, not for speed.
struct State {
  std::recursive_mutex lock;
  std::mt19937_64 random{1};
  std::map<const fid*, Region> regions;
  std::map<const fid*, Queue> queues;
  std::map<const fid*, Endpoint> endpoints;
  std::map<void*, const fid*> contexts;  ///< Those in use, and by which endpoint.
};

State& state();

void patch_queue(fid_cq* cq);
void patch_transfers(fid_ep* ep, Endpoint& endpoint);

}  // namespace mock
