#pragma once

#include <cerrno>
#include <memory>

#include "transports/verbs/datapath/lane.h"

namespace fabperf::verbs {

/// The same lane, posting through ibv_wr_*, where the driver writes each request without having to parse a list. It
/// polls with ibv_start_poll where that saves a lock.
class ExtendedLane : public Lane {
 public:
  /// The queue pairs must have been created for it.
  explicit ExtendedLane(Parts given) : Lane(std::move(given)) {
    for (ibv_qp* queue_pair : parts_.queue_pairs) {
      extended_.push_back(ibv_qp_to_qp_ex(queue_pair));
    }
  }

  void prepare(const Work& work) {
    Lane::prepare(work);
    post_list_ = work.inlined ? post_list_for<true>(work.op) : post_list_for<false>(work.op);
  }

  std::uint32_t post(std::uint32_t link, const Burst& burst) {
    return with_signals(link, burst, [&](const ibv_send_wr* first) {
      if (const int status = post_list_(extended_[link], first); status != 0) [[unlikely]] {
        fail_to_post("a request", status);
      }
    });
  }

  template <Sink S>
  std::uint32_t poll(S& sink) {
    ibv_cq_ex* queue = parts_.single_threaded;
    if (queue == nullptr) {
      return Lane::poll(sink);
    }
    int status = ibv_start_poll(queue, &poll_attributes_);
    if (status != 0) {
      return status == ENOENT ? 0U : (fail_to_poll(status), 0U);
    }
    std::uint32_t count = 0;
    // The poll must end even if a completion throws, because the queue is polled again to flush it.
    const std::unique_ptr<ibv_cq_ex, decltype([](ibv_cq_ex* polled) { ibv_end_poll(polled); })> polling(queue);
    // No request is posted meanwhile, so the queues' depths bound this loop.
    for (; status == 0; status = WantsOneCompletion<S> ? ENOENT : ibv_next_poll(queue), ++count) {
      if (queue->status != IBV_WC_SUCCESS) [[unlikely]] {
        fail_completion(queue);
      }
      dispatch(queue->wr_id, sink, [&](std::uint32_t link) { sink.on_arrived(link, ibv_wc_read_byte_len(queue)); });
    }
    return status == ENOENT ? count : (fail_to_poll(status), 0U);
  }

 private:
  using PostList = int(ibv_qp_ex*, const ibv_send_wr*);

  template <bool Inlined>
  static PostList* post_list_for(Op op) {
    constexpr std::array functions{post_list<Op::send, Inlined>,      post_list<Op::write, Inlined>,
                                   post_list<Op::write_imm, Inlined>, post_list<Op::read, false>,
                                   post_list<Op::fetch_add, false>,   post_list<Op::cmp_swap, false>};
    return functions.at(static_cast<std::size_t>(op));
  }

  /// Posts a list, and returns the status of ibv_wr_complete.
  template <Op Operation, bool Inlined>
  static int post_list(ibv_qp_ex* queue_pair, const ibv_send_wr* request) {
    ibv_wr_start(queue_pair);
    do {
      queue_pair->wr_id = request->wr_id;
      queue_pair->wr_flags = request->send_flags;
      const auto& rdma = request->wr.rdma;
      const auto& atomic = request->wr.atomic;
      if constexpr (Operation == Op::send) {
        ibv_wr_send(queue_pair);
      } else if constexpr (Operation == Op::write) {
        ibv_wr_rdma_write(queue_pair, rdma.rkey, rdma.remote_addr);
      } else if constexpr (Operation == Op::write_imm) {
        ibv_wr_rdma_write_imm(queue_pair, rdma.rkey, rdma.remote_addr, request->imm_data);
      } else if constexpr (Operation == Op::read) {
        ibv_wr_rdma_read(queue_pair, rdma.rkey, rdma.remote_addr);
      } else if constexpr (Operation == Op::fetch_add) {
        ibv_wr_atomic_fetch_add(queue_pair, atomic.rkey, atomic.remote_addr, atomic.compare_add);
      } else {
        ibv_wr_atomic_cmp_swp(queue_pair, atomic.rkey, atomic.remote_addr, atomic.compare_add, atomic.swap);
      }
      const ibv_sge& sge = *request->sg_list;
      if constexpr (Inlined) {
        ibv_wr_set_inline_data(queue_pair, reinterpret_cast<void*>(sge.addr), sge.length);
      } else {
        ibv_wr_set_sge(queue_pair, sge.lkey, sge.addr, sge.length);
      }
      request = request->next;
    } while (request != nullptr);
    return ibv_wr_complete(queue_pair);
  }

  std::vector<ibv_qp_ex*> extended_;
  PostList* post_list_ = nullptr;
  ibv_poll_cq_attr poll_attributes_{};
};

static_assert(fabperf::Lane<ExtendedLane>);

}  // namespace fabperf::verbs
