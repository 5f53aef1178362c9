#include "tests/emulated/poll_hooks.h"

#include <array>
#include <cerrno>
#include <chrono>
#include <thread>

#include "tests/emulated/nic.h"

namespace emulated {
namespace {

std::array<LocalCq*, table_size> cq_by_handle;
ibv_context_ops driver_ops;

/// Two polling processes may share one core, and each needs the other to run.
void rest_if_idle(bool is_idle) {
  thread_local unsigned empty_polls = 0;
  empty_polls = is_idle ? empty_polls + 1 : 0;
  if (empty_polls % 64 == 63) {
    std::this_thread::sleep_for(std::chrono::microseconds(1));
  }
}

template <bool Strict>
int hooked_poll_cq(ibv_cq* cq, int most, ibv_wc* completions) {
  nic_entry_poll(*cq_by_handle[cq->handle]);
  const int count = driver_ops.poll_cq(cq, most, completions);
  if constexpr (Strict) {
    rest_if_idle(count == 0);
  }
  return count;
}

template <bool Strict>
int hooked_start_poll(ibv_cq_ex* cq, ibv_poll_cq_attr* attributes) {
  LocalCq& queue = *cq_by_handle[cq->handle];
  nic_entry_poll(queue);
  const int status = queue.driver_start_poll(cq, attributes);
  if constexpr (Strict) {
    rest_if_idle(status == ENOENT);
  }
  return status;
}

int checked_post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
  const int status = driver_ops.post_send(qp, request, refused);
  if (status != 0) {
    violation(qp->state < IBV_QPS_RTS ? "a request was posted before the queue pair was ready to send"
                                      : "the send queue overflowed, or a request does not fit in it");
  }
  return status;
}

int check_receive(int status) {
  if (status != 0) {
    violation("the receive queue overflowed, or is not initialised");
  }
  return status;
}

}  // namespace

void install_poll_hooks(LocalCq& queue) {
  const bool strict = settings().is_strict();
  ibv_context_ops& ops = reinterpret_cast<ibv_cq*>(queue.shared.user_handle)->context->ops;
  if (driver_ops.poll_cq == nullptr) {
    driver_ops = ops;
  }
  if (strict) {
    ops.post_send = checked_post_send;
    ops.post_recv = [](ibv_qp* qp, ibv_recv_wr* request, ibv_recv_wr** refused) {
      return check_receive(driver_ops.post_recv(qp, request, refused));
    };
    ops.post_srq_recv = [](ibv_srq* srq, ibv_recv_wr* request, ibv_recv_wr** refused) {
      return check_receive(driver_ops.post_srq_recv(srq, request, refused));
    };
  }
  if (settings().trigger != Trigger::poll) {
    return;
  }
  cq_by_handle.at(queue.shared.handle) = &queue;
  ops.poll_cq = strict ? hooked_poll_cq<true> : hooked_poll_cq<false>;
}

void hook_start_poll(LocalCq& queue) {
  auto* cq = reinterpret_cast<ibv_cq_ex*>(queue.shared.user_handle);
  if (settings().trigger == Trigger::poll && queue.driver_start_poll == nullptr && cq->start_poll != nullptr) {
    queue.driver_start_poll = cq->start_poll;
    cq->start_poll = settings().is_strict() ? hooked_start_poll<true> : hooked_start_poll<false>;
  }
}

}  // namespace emulated
