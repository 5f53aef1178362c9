#pragma once

#include <cstdint>
#include <vector>

#include "bench/loops/features/verifier.h"

namespace fabperf {

/// A set of links that need attention, so that the cost of a turn does not grow with the links that do not.
class Worklist {
 public:
  explicit Worklist(std::uint32_t links) : entries_(links) {}

  void add(std::uint32_t link) {
    if (entries_[link].listed == 0) {
      entries_[link].listed = 1;
      entries_[size_++].link = link;
    }
  }

  [[nodiscard]] bool empty() const { return size_ == 0; }

  /// Visits each link, oldest first, and keeps those for which `again` returns true. `again` must not add.
  template <class Again>
  void work_through(Again again) {
    const std::uint32_t count = size_;
    std::uint32_t kept = 0;
    for (std::uint32_t index = 0; index < count; ++index) {
      const std::uint32_t link = entries_[index].link;
      if (again(link)) {
        entries_[kept++].link = link;
      } else {
        entries_[link].listed = 0;
      }
    }
    size_ = kept;
  }

 private:
  /// Two arrays in one: the queue by position, and membership by link.
  struct alignas(8) Entry {
    std::uint32_t link = 0;
    std::uint32_t listed = 0;
  };

  std::vector<Entry> entries_;
  std::uint32_t size_ = 0;
};

/// A link's own requests. Counts run from the start of the connection.
struct Outbound {
  std::uint64_t posted = 0;
  std::uint64_t retired = 0;
  std::uint64_t limit = 0;        ///< Post up to here.
  std::uint32_t unsignalled = 0;  ///< Posted since the last request that asked for a completion.
  bool finished = true;
  std::uint8_t mark = 0;  ///< The last byte of the latest write, in a ping-pong.
};

/// What the initiator knows of the target.
struct CreditState {
  enum class Pending : std::uint8_t { nothing, probe, announcement };

  Counts peer;
  std::uint64_t released = 0;  ///< How many a set rate has let go so far.
  std::uint64_t filled = 0;    ///< Messages whose slots have been written.
  std::uint64_t proving = 0;   ///< What the probe in flight will prove.
  std::uint64_t proven = 0;
  std::uint64_t announced = 0;
  Pending pending = Pending::nothing;
};

/// The peer's requests on a link.
struct Inbound {
  std::uint64_t arrived = 0;
  std::uint64_t receives_posted = 0;  ///< In a verified mix: the messages that have been provided for.
  std::uint64_t sends_arrived = 0;    ///< Only in a verified mix.
  std::uint8_t mark = 0;
};

/// What a lane remembers from one case to the next. Its own thread builds it, so it lies in that thread's memory.
struct alignas(cache_line_bytes) LaneState {
  LaneState(std::uint32_t links, const LaneMemory& lane_memory)
      : memory(lane_memory),
        outbound(links),
        accounts(links),
        inbound(links),
        finished_at(links),
        to_post(links),
        to_refill(links) {}

  LaneMemory memory;
  std::vector<Outbound> outbound;
  std::vector<CreditState> accounts;
  std::vector<Inbound> inbound;
  std::vector<std::uint64_t> finished_at;  ///< When each link of a stream was last done, in ticks.
  Worklist to_post;
  Worklist to_refill;
  std::uint64_t retired = 0;  ///< Over all links.
  std::uint64_t arrived = 0;
  std::uint64_t written_off = 0;   ///< The peer's messages that never came.
  std::uint64_t awaited = 0;       ///< In a ping-pong: requests whose completion is still to come.
  std::uint64_t largest_size = 0;  ///< Of the ping-pongs so far.
  std::uint32_t next_lead = 0;
  std::uint32_t next_follow = 0;
};

}  // namespace fabperf
