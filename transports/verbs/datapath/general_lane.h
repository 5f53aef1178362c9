#pragma once

#include <arpa/inet.h>

#include "transports/verbs/datapath/lane.h"

namespace fabperf::verbs {

/// The lane for what the plain one must not pay for: UC and UD, a shared receive queue, scatter-gather lists and mixes.
/// It writes each request out as it posts it.
class GeneralLane : public Lane {
 public:
  explicit GeneralLane(Parts given);

  void prepare(const Work& work);

  void aim(std::uint32_t /*count*/, std::uint32_t index, const WrAddress& aim) {
    orders_[index].aim = aim;
    aimed_ = true;
  }

  void recast(std::uint32_t index, Op op, std::uint64_t size) {
    orders_[index].opcode = opcode_of(op);
    orders_[index].size = static_cast<std::uint32_t>(size);
  }

  std::uint32_t post(std::uint32_t link, const Burst& burst) {
    return post_through(link, burst, [&](ibv_send_wr* first) {
      for (std::uint32_t index = 0; index < burst.count; ++index) {
        write_out(first[index], index, link);
      }
      submit(link, first);
    });
  }

  template <Sink S>
  std::uint32_t poll(S& sink) {
    return poll_through(sink, [&](const ibv_wc& done, std::uint32_t place) {
      landing_ = {std::uint64_t{place} * cache_line_bytes, ntohl(done.imm_data)};
      if (!freed_.empty() && work_.verified) {
        freed_[freed_tail_++ & (freed_.size() - 1)] = landing_.offset;
      }
      sink.on_arrived(link_of(done.qp_num), done.byte_len - header_bytes_);
    });
  }

  [[nodiscard]] RecvInfo landing() const { return landing_; }

  std::uint32_t refill(std::uint32_t link, std::uint32_t count) {
    for (std::uint32_t index = 0; index < count; ++index) {
      write_out(receives_[receives_.size() - count + index], link, step(next_receive_step_));
    }
    hand_in(link, count);
    return count;
  }

  bool refill_at(std::uint32_t link, std::uint64_t offset) {
    // In a shared queue, the slot that has come free is not the one that this link would have used next.
    write_out(receives_.back(), link,
              freed_head_ == freed_tail_ ? offset : freed_[freed_head_++ & (freed_.size() - 1)]);
    hand_in(link, 1);
    return true;
  }

 private:
  struct Order {
    WrAddress aim;
    ibv_wr_opcode opcode = IBV_WR_SEND;
    std::uint32_t size = 0;
  };

  std::uint64_t step(std::uint32_t& position) const {
    position = position + 1 >= work_.steps ? 0 : position + 1;
    return position * work_.stride;
  }

  [[nodiscard]] std::size_t home_of(std::uint32_t number) const {
    return (number * std::uint64_t{0x9e3779b97f4a7c15} >> 40U) & (links_.size() - 1);
  }

  [[nodiscard]] std::uint32_t link_of(std::uint32_t number) const {
    std::size_t place = home_of(number);
    while (links_[place].first != number && links_[place].first != 0) {
      place = (place + 1) & (links_.size() - 1);
    }
    return links_[place].second;
  }

  /// Cuts a range into this lane's number of pieces. They are neighbours, but the NIC fetches each by itself.
  void cut(ibv_sge* pieces, ibv_sge whole) const {
    std::uint32_t done = 0;
    for (std::uint32_t index = 0; index < parts().pieces; ++index) {
      const std::uint32_t length = index + 1 == parts().pieces ? whole.length - done : piece_bytes_;
      pieces[index] = {whole.addr + done, length, whole.lkey};
      done += length;
    }
  }

  void write_out(ibv_send_wr& request, std::uint32_t index, std::uint32_t link) {
    Order& order = orders_[index];
    if (!aimed_) {
      order.aim.local = order.aim.remote = step(next_send_step_);
    }
    request.opcode = order.opcode;
    request.sg_list = &send_pieces_[std::size_t{index} * parts().pieces];
    request.num_sge = static_cast<int>(parts().pieces);
    request.imm_data = htonl(static_cast<std::uint32_t>(order.aim.operand));
    point(request, order.aim);
    cut(request.sg_list, {request.sg_list->addr, order.size, parts().local.key});
    if (parts().route != nullptr) {
      request.wr.ud = {parts().route, parts().peer_numbers[link], datagram_key};
    }
  }

  void write_out(ibv_recv_wr& request, std::uint32_t link, std::uint64_t offset) const;
  void hand_in(std::uint32_t link, std::uint32_t count);

  Work work_;
  std::uint32_t header_bytes_;
  std::uint32_t piece_bytes_ = 0;
  bool aimed_ = false;
  RecvInfo landing_;
  std::uint32_t next_send_step_ = 0;
  std::uint32_t next_receive_step_ = 0;
  std::vector<Order> orders_;
  std::vector<ibv_sge> send_pieces_;
  std::vector<ibv_recv_wr> receives_;
  std::vector<ibv_sge> receive_pieces_;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> links_;  ///< A hash table, by queue pair number.
  std::vector<std::uint64_t> freed_;
  std::size_t freed_head_ = 0;
  std::size_t freed_tail_ = 0;
};

static_assert(fabperf::Lane<GeneralLane> && SetsOpcode<GeneralLane> && ReportsRecvInfo<GeneralLane>);

}  // namespace fabperf::verbs
