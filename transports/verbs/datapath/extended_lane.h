#pragma once

#include "transports/verbs/datapath/lane.h"

namespace fabperf::verbs {

/// The same lane, posting through ibv_wr_*, where the driver writes each request without having to parse a list.
class ExtendedLane : public Lane {
 public:
  using Lane::Lane;

  /// Call this once, if the queue pairs were created for it.
  void use_extended_posting() {
    for (ibv_qp* queue_pair : parts_.queue_pairs) {
      extended_.push_back(ibv_qp_to_qp_ex(queue_pair));
    }
  }

  std::uint32_t post(std::uint32_t link, const Burst& burst) {
    return with_signals(link, burst, [&](const ibv_send_wr* request) {
      ibv_qp_ex* queue_pair = extended_[link];
      ibv_wr_start(queue_pair);
      for (; request != nullptr; request = request->next) {
        build(queue_pair, *request);
      }
      if (const int status = ibv_wr_complete(queue_pair); status != 0) [[unlikely]] {
        fail_to_post("a request", status);
      }
    });
  }

 private:
  static void build(ibv_qp_ex* queue_pair, const ibv_send_wr& request) {
    queue_pair->wr_id = request.wr_id;
    queue_pair->wr_flags = request.send_flags;
    const auto& rdma = request.wr.rdma;
    const auto& atomic = request.wr.atomic;
    if (request.opcode == IBV_WR_RDMA_WRITE) {
      ibv_wr_rdma_write(queue_pair, rdma.rkey, rdma.remote_addr);
    } else if (request.opcode == IBV_WR_SEND) {
      ibv_wr_send(queue_pair);
    } else if (request.opcode == IBV_WR_RDMA_READ) {
      ibv_wr_rdma_read(queue_pair, rdma.rkey, rdma.remote_addr);
    } else if (request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
      ibv_wr_rdma_write_imm(queue_pair, rdma.rkey, rdma.remote_addr, request.imm_data);
    } else if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
      ibv_wr_atomic_fetch_add(queue_pair, atomic.rkey, atomic.remote_addr, atomic.compare_add);
    } else {
      ibv_wr_atomic_cmp_swp(queue_pair, atomic.rkey, atomic.remote_addr, atomic.compare_add, atomic.swap);
    }
    const ibv_sge& sge = *request.sg_list;
    if ((request.send_flags & IBV_SEND_INLINE) != 0) {
      ibv_wr_set_inline_data(queue_pair, reinterpret_cast<void*>(sge.addr), sge.length);
    } else {
      ibv_wr_set_sge(queue_pair, sge.lkey, sge.addr, sge.length);
    }
  }

  std::vector<ibv_qp_ex*> extended_;
};

static_assert(fabperf::Lane<ExtendedLane>);

}  // namespace fabperf::verbs
