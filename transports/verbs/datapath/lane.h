#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <vector>

#include "common/buffer.h"
#include "transports/lane.h"
#include "transports/verbs/datapath/chains.h"

namespace fabperf::verbs {

/// What perftest uses, so that it can be the peer.
inline constexpr std::uint32_t datagram_key = 0x11111111;

/// Registered memory, ours or the peer's.
struct Region {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
};

/// The data path of both verbs and rdmacm.
class alignas(cache_line_bytes) Lane {
 public:
  /// Borrowed from the endpoint. Each region starts at this lane's own part.
  struct Parts {
    ibv_cq* completions = nullptr;
    std::vector<ibv_qp*> queue_pairs;
    Region local;
    Region exposed;
    Region mailboxes;
    Region peer_exposed;
    Region peer_mailboxes;
    std::uint32_t pieces = 1;
    ibv_srq* shared_receives = nullptr;
    std::uint32_t shared_slots = 0;
    ibv_ah* route = nullptr;  ///< Only for datagrams, like the next.
    std::vector<std::uint32_t> peer_numbers;
  };

  explicit Lane(Parts parts) : parts_(std::move(parts)) {}

  void prepare(const Work& work);

  void aim(std::uint32_t count, std::uint32_t index, const WrAddress& aim) { point(sends_.peek(count)[index], aim); }

  std::uint32_t post(std::uint32_t link, const Burst& burst) {
    return post_through(link, burst, [&](ibv_send_wr* first) { submit(link, first); });
  }

  template <Sink S>
  std::uint32_t poll(S& sink) {
    return poll_through(sink, [&](const ibv_wc& done, std::uint32_t link) { sink.on_arrived(link, done.byte_len); });
  }

  std::uint32_t refill(std::uint32_t link, std::uint32_t count) {
    ibv_recv_wr* first = receives_.take(count);
    for (std::uint32_t index = 0; index < count; ++index) {
      first[index].wr_id = identify(Kind::receive, link);
    }
    ibv_recv_wr* refused = nullptr;
    if (const int status = ibv_post_recv(parts_.queue_pairs[link], first, &refused); status != 0) [[unlikely]] {
      fail_to_post("a receive", status);
    }
    return count;
  }

  bool refill_at(std::uint32_t link, std::uint64_t offset) {
    receives_.peek(1)->sg_list->addr = parts_.exposed.address + offset;
    return refill(link, 1) == 1;
  }

  bool probe(std::uint32_t link);
  bool announce(std::uint32_t link);
  void sleep();

 protected:
  /// Marks the burst's signalled requests for as long as it takes `hand_over` to post their chain.
  template <class HandOver>
  std::uint32_t post_through(std::uint32_t link, const Burst& burst, HandOver hand_over) {
    ibv_send_wr* first = sends_.take(burst.count);
    burst.for_each_signal([&](std::uint32_t index, std::uint32_t retires) {
      first[index].wr_id = identify(Kind::data, link, retires);
      first[index].send_flags |= IBV_SEND_SIGNALED;
    });
    hand_over(first);
    burst.for_each_signal([&](std::uint32_t index, std::uint32_t /*retires*/) {
      first[index].send_flags &= ~unsigned{IBV_SEND_SIGNALED};
    });
    return burst.count;
  }

  [[nodiscard]] const std::vector<ibv_qp*>& queue_pairs() const { return parts_.queue_pairs; }
  [[noreturn]] static void fail_to_post(const char* what, int status);

  [[nodiscard]] const Parts& parts() const { return parts_; }
  [[nodiscard]] static ibv_wr_opcode opcode_of(Op op);

  /// A request's id is its link, under either one of these or the number of data requests that it retires.
  enum class Kind : std::uint32_t { data = 0, receive = 1U << 30U, control = 1U << 31U };

  static std::uint64_t identify(Kind kind, std::uint32_t link, std::uint32_t retires = 0) {
    return std::uint64_t{static_cast<std::uint32_t>(kind) | retires} << 32U | link;
  }

  void submit(std::uint32_t link, ibv_send_wr* first) {
    if (const int status = ibv_post_send(parts_.queue_pairs[link], first, &refused_); status != 0) [[unlikely]] {
      fail_to_post("a request", status);
    }
  }

  void point(ibv_send_wr& request, const WrAddress& aim) const {
    request.sg_list->addr = parts_.local.address + aim.local;
    const std::uint64_t remote = parts_.peer_exposed.address + aim.remote;
    if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
      request.wr.atomic = {remote, aim.operand, 0, parts_.peer_exposed.key};
    } else if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
      request.wr.atomic = {remote, aim.compare, aim.operand, parts_.peer_exposed.key};
    } else {
      request.wr.rdma = {remote, parts_.peer_exposed.key};
    }
  }

  /// Calls `arrive(completion, the id's lower half)` for each receive.
  template <Sink S, class Arrive>
  std::uint32_t poll_through(S& sink, Arrive arrive) {
    const int count = ibv_poll_cq(parts_.completions, static_cast<int>(polled_.size()), polled_.data());
    if (count < 0) [[unlikely]] {
      fail_to_poll(count);
    }
    for (const ibv_wc* done = polled_.data(); done != polled_.data() + count; ++done) {
      if (done->status != IBV_WC_SUCCESS) [[unlikely]] {
        fail_completion(*done);
      }
      const auto link = static_cast<std::uint32_t>(done->wr_id);
      const auto tag = static_cast<std::uint32_t>(done->wr_id >> 32U);
      if (tag < static_cast<std::uint32_t>(Kind::receive)) {
        sink.on_retired(link, tag);
      } else if (tag == static_cast<std::uint32_t>(Kind::receive)) {
        arrive(*done, link);
      } else {
        sink.on_control_done(link);
      }
    }
    return static_cast<std::uint32_t>(count);
  }

 private:
  void post_control(std::uint32_t link, ibv_wr_opcode opcode, std::size_t own_note, std::size_t peer_note);

  [[noreturn]] static void fail_to_poll(int status);
  [[noreturn]] static void fail_completion(const ibv_wc& failed);

  Parts parts_;
  Chains<ibv_send_wr> sends_;
  Chains<ibv_recv_wr> receives_;
  ibv_send_wr* refused_ = nullptr;
  bool armed_ = false;
  /// Enough to amortise a poll, and few enough that the queue is topped up again before it runs dry.
  std::array<ibv_wc, 32> polled_{};
};

static_assert(fabperf::Lane<Lane>);

}  // namespace fabperf::verbs
