#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "transports/lane.h"
#include "transports/mailbox.h"

namespace fabperf::example {

/// One link's receive queue, in shared memory. Its owner posts receives, and the peer fills them in order.
struct ReceiveQueue {
  static constexpr std::uint32_t capacity = 4096;

  struct Receive {
    std::uint64_t offset;
    std::uint64_t bytes;
  };

  std::atomic<std::uint64_t> posted;
  std::atomic<std::uint64_t> filled;
  std::array<Receive, capacity> ring;
};

/// One lane's part of one end's shared memory.
struct View {
  std::byte* exposed = nullptr;
  Mailbox* mailboxes = nullptr;
  ReceiveQueue* queues = nullptr;
};

/// The data path. A request is carried out while it is posted, and the next poll reports its completion.
class Lane {
 public:
  Lane(std::uint32_t links, std::byte* local, View own, View peer)
      : local_(local), own_(own), peer_(peer), links_(links) {}

  void prepare(const Work& work) {
    work_ = work;
    requests_.assign(work.batch, {work.op, work.size, {.operand = work.op == Op::fetch_add ? 1U : 0U}});
    aimed_ = false;
    send_step_ = receive_step_ = 0;
  }

  void aim(std::uint32_t /*count*/, std::uint32_t index, Aim aim) {
    requests_[index].aim = aim;
    aimed_ = true;
  }

  void recast(std::uint32_t index, Op op, std::uint64_t size) {
    requests_[index].op = op;
    requests_[index].size = size;
  }

  std::uint32_t post(std::uint32_t link, Burst burst) {
    std::uint32_t taken = 0;
    while (taken < burst.count && execute(link, requests_[taken])) {
      ++taken;
    }
    burst.closes = burst.closes && taken == burst.count;
    burst.count = taken;
    burst.for_each_signal([&](std::uint32_t /*index*/, std::uint32_t count) { links_[link].completed += count; });
    return taken;
  }

  template <Sink S>
  std::uint32_t poll(S& sink) {
    std::uint32_t events = 0;
    for (std::uint32_t link = 0; link < links_.size(); ++link) {
      Link& state = links_[link];
      const auto retire = [&](std::uint32_t& count) {
        if (count != 0) {
          sink.on_retired(link, std::exchange(count, 0));
          ++events;
        }
      };
      retire(state.completed_before_control);
      if (std::exchange(state.control_done, false)) {
        sink.on_control_done(link);
        ++events;
      }
      retire(state.completed);
      const ReceiveQueue& queue = own_.queues[link];
      for (const std::uint64_t filled = queue.filled; state.arrived != filled; ++events) {
        sink.on_arrived(link, queue.ring[state.arrived++ % ReceiveQueue::capacity].bytes);
      }
    }
    return events;
  }

  std::uint32_t refill(std::uint32_t link, std::uint32_t count) {
    for (std::uint32_t index = 0; index < count; ++index) {
      refill_at(link, next_offset(receive_step_));
    }
    return count;
  }

  /// The queue cannot be full, because Endpoint::limits keeps the caller within its capacity.
  bool refill_at(std::uint32_t link, std::uint64_t offset) {
    ReceiveQueue& queue = own_.queues[link];
    queue.ring[queue.posted % ReceiveQueue::capacity].offset = offset;
    ++queue.posted;
    return true;
  }

  bool probe(std::uint32_t link) {
    return copy_counts(link, peer_.mailboxes[link].published, own_.mailboxes[link].fetched);
  }

  bool announce(std::uint32_t link) {
    return copy_counts(link, own_.mailboxes[link].outgoing, peer_.mailboxes[link].announced);
  }

 private:
  struct WorkRequest {
    Op op;
    std::uint64_t size;
    Aim aim;
  };

  /// What the next poll reports, in this order.
  struct Link {
    std::uint32_t completed_before_control = 0;
    bool control_done = false;
    std::uint32_t completed = 0;
    std::uint64_t arrived = 0;
  };

  std::uint64_t next_offset(std::uint32_t& step) const {
    return work_.stride * std::exchange(step, step + 1 == work_.steps ? 0 : step + 1);
  }

  /// Returns false if the request needs a receive, and the peer has none posted.
  bool execute(std::uint32_t link, WorkRequest request) {
    ReceiveQueue& queue = peer_.queues[link];
    if (notifies(request.op) && queue.filled == queue.posted) {
      return false;
    }
    if (!aimed_) {
      request.aim.local = request.aim.remote = next_offset(send_step_);
    }
    ReceiveQueue::Receive& receive = queue.ring[queue.filled % ReceiveQueue::capacity];
    transfer(request, local_ + request.aim.local,
             peer_.exposed + (request.op == Op::send ? receive.offset : request.aim.remote));
    if (notifies(request.op)) {
      receive.bytes = request.size;
      ++queue.filled;
    }
    return true;
  }

  static void transfer(const WorkRequest& request, std::byte* local, std::byte* remote) {
    if (is_atomic(request.op)) {
      const std::atomic_ref word(*reinterpret_cast<std::uint64_t*>(remote));
      std::uint64_t previous = request.aim.compare;
      if (request.op == Op::fetch_add) {
        previous = word.fetch_add(request.aim.operand);
      } else {
        word.compare_exchange_strong(previous, request.aim.operand);
      }
      std::memcpy(local, &previous, atomic_bytes);
    } else if (request.op == Op::read) {
      std::memcpy(local, remote, request.size);
    } else {
      // The last byte is stored last, which is what Endpoint::writes_in_order promises.
      const std::uint64_t last = request.size - 1;
      std::memcpy(remote, local, last);
      std::atomic_ref(remote[last]).store(local[last], std::memory_order_release);
    }
  }

  /// Returns false, for "busy", if the source is being changed at this moment.
  bool copy_counts(std::uint32_t link, const Note& from, Note& to) {
    const std::optional<Counts> counts = from.read();
    if (counts) {
      to.write(*counts);
      links_[link].completed_before_control = std::exchange(links_[link].completed, 0);
      links_[link].control_done = true;
    }
    return counts.has_value();
  }

  std::byte* local_;
  View own_;
  View peer_;
  std::vector<Link> links_;
  Work work_;
  std::vector<WorkRequest> requests_;
  bool aimed_ = false;
  std::uint32_t send_step_ = 0;
  std::uint32_t receive_step_ = 0;
};

static_assert(fabperf::Lane<Lane> && Mixer<Lane>);

}  // namespace fabperf::example
