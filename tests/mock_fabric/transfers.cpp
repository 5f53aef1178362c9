// Posting and completing.

#include <rdma/fi_errno.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "tests/mock_fabric/mock.h"

namespace mock {
namespace {

constexpr int scribble = 0xc7;

bool one_in(unsigned odds) { return state().random() % odds == 0; }

void check_memory(const fid_ep* ep, void* descriptor, const void* data, std::size_t length, std::uint64_t access) {
  const auto entry =
      std::ranges::find_if(state().regions, [&](const auto& known) { return &known.second == descriptor; });
  demand(entry != state().regions.end(), "local memory has no descriptor");
  const Region& region = entry->second;
  const auto* first = static_cast<const char*>(data);
  demand(region.enabled && region.endpoint == &ep->fid, "a region was used on an endpoint that it is not enabled for");
  demand(first >= region.begin && first + length <= region.begin + region.length,
         "local memory lies outside its region");
  demand((region.access & access) != 0, "local memory was registered without the access that it needs");
}

/// Runs `post(endpoint)` if the queue is not "full", and tracks the context of a request that will complete.
template <class Post>
ssize_t admit(fid_ep* ep, void* context, std::uint64_t flags, bool transmits, Post post) {
  const std::lock_guard guard(state().lock);
  Endpoint& endpoint = state().endpoints.at(&ep->fid);
  const bool completes = !transmits || !endpoint.selective || (flags & FI_COMPLETION) != 0;
  demand(context != nullptr && !state().contexts.contains(context), "a context is missing, or still in use");
  const ssize_t status = one_in(5) ? -FI_EAGAIN : post(endpoint);
  if (transmits) {
    endpoint.queue->batch_is_open = status == 0 && (flags & FI_MORE) != 0;
  }
  if (status == 0 && completes) {
    state().contexts[context] = &ep->fid;
    std::memset(context, scribble, sizeof(fi_context2));
  }
  return status;
}

/// The real provider has no use for our descriptors.
template <class Message>
Message bare(const Message* message) {
  Message copy = *message;
  copy.desc = nullptr;
  return copy;
}

template <class Message>
void check_piece(const fid_ep* ep, const Message* message, std::uint64_t access) {
  check_memory(ep, message->desc == nullptr ? nullptr : *message->desc, message->msg_iov->iov_base,
               message->msg_iov->iov_len, access);
}

ssize_t read_shuffled(fid_cq* cq, void* buffer, size_t most) {
  const std::lock_guard guard(state().lock);
  Queue& queue = state().queues.at(&cq->fid);
  demand(!queue.batch_is_open, "a batch ended with FI_MORE");
  std::array<fi_cq_data_entry, 32> fresh{};
  const ssize_t count = queue.real_ops->read(cq, fresh.data(), fresh.size());
  if (count < 0 && count != -FI_EAGAIN) {
    return count;
  }
  queue.held.insert(queue.held.end(), fresh.begin(), fresh.begin() + std::max<ssize_t>(count, 0));
  std::ranges::shuffle(queue.held, state().random);
  auto* out = static_cast<fi_cq_data_entry*>(buffer);
  size_t given = 0;
  for (; given < most && !queue.held.empty() && !one_in(3); queue.held.pop_back()) {
    const fi_cq_data_entry& entry = out[given++] = queue.held.back();
    if (state().contexts.erase(entry.op_context) != 0) {
      const auto* bytes = static_cast<const unsigned char*>(entry.op_context);
      demand(std::count(bytes, bytes + sizeof(fi_context2), scribble) == sizeof(fi_context2),
             "a context was touched while in use");
    }
  }
  return given == 0 ? -FI_EAGAIN : static_cast<ssize_t>(given);
}

void patch_atomics(fid_ep* ep, Endpoint& endpoint) {
  endpoint.real_atomic = patch(ep->atomic, endpoint.atomic);
  endpoint.atomic.readwritemsg = [](fid_ep* self, const fi_msg_atomic* message, fi_ioc* result, void** descriptor,
                                    size_t count, std::uint64_t flags) {
    return admit(self, message->context, flags, true, [&](const Endpoint& own) {
      check_memory(self, *message->desc, message->msg_iov->addr, 8, FI_WRITE);
      check_memory(self, *descriptor, result->addr, 8, FI_READ);
      const fi_msg_atomic copy = bare(message);
      return own.real_atomic->readwritemsg(self, &copy, result, nullptr, count, flags);
    });
  };
  endpoint.atomic.compwritemsg = [](fid_ep* self, const fi_msg_atomic* message, const fi_ioc* compare,
                                    void** compare_descriptor, size_t compare_count, fi_ioc* result, void** descriptor,
                                    size_t count, std::uint64_t flags) {
    return admit(self, message->context, flags, true, [&](const Endpoint& own) {
      check_memory(self, *message->desc, message->msg_iov->addr, 8, FI_WRITE);
      check_memory(self, *compare_descriptor, compare->addr, 8, FI_WRITE);
      check_memory(self, *descriptor, result->addr, 8, FI_READ);
      const fi_msg_atomic copy = bare(message);
      return own.real_atomic->compwritemsg(self, &copy, compare, nullptr, compare_count, result, nullptr, count, flags);
    });
  };
}

}  // namespace

void patch_queue(fid_cq* cq) {
  const std::lock_guard guard(state().lock);
  Queue& queue = state().queues[&cq->fid] = {};
  queue.real_ops = patch(cq->ops, queue.ops);
  queue.ops.read = read_shuffled;
}

void patch_transfers(fid_ep* ep, Endpoint& endpoint) {
  endpoint.real_msg = patch(ep->msg, endpoint.msg);
  endpoint.real_rma = patch(ep->rma, endpoint.rma);
  endpoint.msg.recv = [](fid_ep* self, void* data, size_t length, void* descriptor, fi_addr_t source, void* context) {
    return admit(self, context, 0, false, [&](const Endpoint& own) {
      check_memory(self, descriptor, data, length, FI_RECV);
      return own.real_msg->recv(self, data, length, nullptr, source, context);
    });
  };
  endpoint.msg.sendmsg = [](fid_ep* self, const fi_msg* message, std::uint64_t flags) {
    return admit(self, message->context, flags, true, [&](const Endpoint& own) {
      check_piece(self, message, FI_SEND);
      const fi_msg copy = bare(message);
      return own.real_msg->sendmsg(self, &copy, flags);
    });
  };
  endpoint.rma.readmsg = [](fid_ep* self, const fi_msg_rma* message, std::uint64_t flags) {
    return admit(self, message->context, flags, true, [&](const Endpoint& own) {
      check_piece(self, message, FI_READ);
      const fi_msg_rma copy = bare(message);
      return own.real_rma->readmsg(self, &copy, flags);
    });
  };
  endpoint.rma.writemsg = [](fid_ep* self, const fi_msg_rma* message, std::uint64_t flags) {
    return admit(self, message->context, flags, true, [&](const Endpoint& own) {
      check_piece(self, message, FI_WRITE);
      if (provider_name() == "cxi" && (flags & FI_REMOTE_CQ_DATA) != 0) {
        return ssize_t{-FI_EBADFLAGS};
      }
      demand((flags & (FI_DELIVERY_COMPLETE | FI_REMOTE_CQ_DATA)) != 0 ||
                 (provider_name() == "psm2" && message->msg_iov->iov_len <= psm2_ordered_bytes),
             "nothing would ever prove that this write arrived, or when");
      const fi_msg_rma copy = bare(message);
      return own.real_rma->writemsg(self, &copy, flags);
    });
  };
  patch_atomics(ep, endpoint);
}

}  // namespace mock
