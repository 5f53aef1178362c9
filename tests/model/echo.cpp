// The echo mode, for counting a program's instructions. The device plays a peer that answers at once, so no poll ever
// waits, and the count does not depend on timing. The real peer sees no traffic.

#include <cerrno>

#include "tests/model/model.h"

/// Callgrind is told to write its counts whenever this is called: once in every `echo_mark_every` requests.
extern "C" [[gnu::noinline]] void model_echo_mark() { asm volatile(""); }

namespace model {
namespace {

constexpr std::uint32_t echo_mark_every = 16384;
constexpr std::uint64_t echo_page_bytes = 4096;
std::uint64_t echo_requests = 0;

/// A send comes back into a receive, if one is posted. A write comes back to the same place in the first page of this
/// end's own target region, if there is one.
void answer(Qp& qp, const ibv_send_wr& request) {
  const ibv_sge& sge = *request.sg_list;
  if (request.opcode == IBV_WR_SEND && !qp.receive_ids.empty()) {
    Cq& queue = model_of(qp.ex.qp_base.recv_cq);
    queue.ring[queue.tail++ & queue.mask] = {qp.receive_ids.front(), &qp, sge.length, IBV_WC_RECV};
    qp.receive_ids.pop_front();
  } else if (char* target = model_of(qp.ex.qp_base.pd).write_target;
             request.opcode == IBV_WR_RDMA_WRITE && target != nullptr) {
    // Not memcpy, whose instructions would be counted as the C library's and so as the program's.
    const volatile char* source = reinterpret_cast<char*>(sge.addr);
    for (std::uint32_t index = 0; index < sge.length; ++index) {
      target[request.wr.rdma.remote_addr % echo_page_bytes + index] = source[index];
    }
  }
}

int post_and_answer(ibv_qp* base, ibv_send_wr* request, ibv_send_wr** refused) {
  Qp& qp = model_of(base);
  for (; request != nullptr; request = request->next) {
    if (qp.posted - qp.freed == qp.cap.max_send_wr) {
      *refused = request;
      return violation(ENOMEM, "the send queue overflowed");
    }
    ++qp.posted;
    if (++echo_requests % echo_mark_every == 0) {
      model_echo_mark();
    }
    if ((request->send_flags & IBV_SEND_SIGNALED) != 0) {
      Cq& queue = model_of(base->send_cq);
      queue.ring[queue.tail++ & queue.mask] = {request->wr_id, &qp, qp.posted, IBV_WC_SEND};
    }
    answer(qp, *request);
  }
  return 0;
}

int post_echo_receives(ibv_qp* base, ibv_recv_wr* request, ibv_recv_wr** /*refused*/) {
  for (; request != nullptr; request = request->next) {
    model_of(base).receive_ids.push_back(request->wr_id);
  }
  return 0;
}

int poll_echoes(ibv_cq* base, int max_count, ibv_wc* out) {
  Cq& queue = model_of(base);
  int count = 0;
  for (; count < max_count && queue.head != queue.tail; ++count) {
    const Completion& done = queue.ring[queue.head++ & queue.mask];
    out[count] = {
        .wr_id = done.id, .opcode = static_cast<ibv_wc_opcode>(done.opcode), .qp_num = done.qp->ex.qp_base.qp_num};
    // For a receive, this field holds the length.
    (done.opcode == IBV_WC_RECV ? out[count].byte_len : done.qp->freed) = done.frees_through;
  }
  return count;
}

}  // namespace

void install_echo_path(ibv_context_ops& ops) {
  ops.post_send = post_and_answer;
  ops.post_recv = post_echo_receives;
  ops.poll_cq = poll_echoes;
}

}  // namespace model
