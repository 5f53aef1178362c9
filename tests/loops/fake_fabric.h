#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <random>
#include <set>
#include <vector>

#include "bench/loops/features/verifier.h"
#include "bench/loops/loop_config.h"
#include "tests/support/allocations.h"

namespace fabperf::testing {

struct Misbehaviour {
  unsigned refusal_percent = 0;
  unsigned delay_percent = 0;
  bool reorders = false;             ///< Data lands in any order. Completions are still reported in order.
  std::uint64_t fail_at = 0;         ///< The delivery, counted from 1, that ends in an error.
  std::uint64_t corrupt_at = 0;      ///< The delivery that gets one wrong bit, ...
  std::uint64_t corrupt_offset = 0;  ///< ... here.
  std::uint64_t drop_at = 0;         ///< The delivery that completes but moves no data.
  unsigned loss_percent = 0;         ///< Only on an unreliable path, where a message without a receive is lost too.
};

class FakeFabric;

/// A transport that delays, reorders and refuses as far as the contract allows. It fails the test if a loop breaks the
/// contract.
class FakeLane {
 public:
  FakeLane(FakeFabric& fabric, Side side, std::uint32_t links, const LaneMemory& memory);

  void expect(const LoopConfig& config) { config_ = &config; }

  void prepare(const Work& work) {
    aims_.assign(work.batch, std::nullopt);
    kinds_.assign(work.batch, {work.op, work.size});
  }
  void aim(std::uint32_t /*count*/, std::uint32_t index, const WrAddress& aim) { aims_.at(index) = aim; }
  void recast(std::uint32_t index, Op op, std::uint64_t size) { kinds_.at(index) = {op, size}; }
  [[nodiscard]] RecvInfo landing() const { return landing_; }
  std::uint32_t post(std::uint32_t link, const Burst& burst);
  std::uint32_t refill(std::uint32_t link, std::uint32_t count);
  bool refill_at(std::uint32_t link, std::uint64_t offset);
  bool probe(std::uint32_t link) { return post_control(link, Kind::probe); }
  bool announce(std::uint32_t link) { return post_control(link, Kind::announcement); }

  template <Sink S>
  std::uint32_t poll(S& sink) {
    std::uint32_t count = 0;
    advance();
    for (Event event; next_event(event); ++count) {
      if (event.kind != Kind::data) {
        sink.on_control_done(event.link);
      } else if (event.retires != 0) {
        sink.on_retired(event.link, event.retires);
      } else {
        landing_ = event.landing;
        sink.on_arrived(event.link, event.bytes);
      }
    }
    return count;
  }

  [[nodiscard]] std::uint64_t posted(std::uint32_t link) const { return links_.at(link).posted; }
  /// Of this end's messages, those that have really reached the peer.
  [[nodiscard]] std::uint64_t delivered(std::uint32_t link) const { return links_.at(link).delivered; }
  [[nodiscard]] bool is_idle() const {
    return events_.empty() && std::ranges::all_of(links_, [](const Link& link) { return link.requests.empty(); });
  }
  [[nodiscard]] std::size_t places_used() const { return places_.size(); }
  [[nodiscard]] std::uint64_t controls() const { return controls_; }
  [[nodiscard]] std::uint64_t bursts() const { return bursts_; }

 private:
  enum class Kind : std::uint8_t { data, probe, announcement };

  struct Request {
    Kind kind = Kind::data;
    Op op = Op::send;
    WrAddress aim;
    std::uint64_t notice = 0;  ///< Its place among the messages that take a receive.
    bool lost = false;
    std::uint64_t size = 0;
    std::uint32_t retires = 0;
    std::uint64_t follows = 0;  ///< For a probe: the messages that had been retired before it.
    std::uint64_t number = 0;
    std::vector<std::byte> copy;  ///< Taken when a request completes before it is delivered.
    bool delivered = false;
    bool completed = false;
  };

  struct Link {
    std::deque<Request> requests;
    std::deque<std::uint64_t> receives;
    std::uint64_t posted = 0;
    std::uint64_t retired = 0;
    std::uint64_t delivered = 0;
    std::uint64_t noticed = 0;
    std::uint64_t notices_posted = 0;
    std::uint64_t notices_given = 0;
    std::uint32_t unsignalled = 0;
    bool control_in_flight = false;
  };

  struct Event {
    Kind kind = Kind::data;
    std::uint32_t link = 0;
    std::uint32_t retires = 0;
    std::uint64_t bytes = 0;
    RecvInfo landing;
  };

  FakeLane& peer();
  bool post_control(std::uint32_t link, Kind kind);
  void advance();
  bool next_event(Event& event);
  void deliver_some(std::uint32_t link);
  bool deliver(std::uint32_t link, Request& request);
  void move_data(const Request& request, std::uint64_t target_offset);
  void complete_some(std::uint32_t link);

  FakeFabric& fabric_;
  Side side_;
  LaneMemory memory_;
  const LoopConfig* config_ = nullptr;
  std::vector<std::optional<WrAddress>> aims_;
  std::vector<std::pair<Op, std::uint64_t>> kinds_;
  RecvInfo landing_;
  std::set<std::uint64_t> places_;
  std::vector<Link> links_;
  std::deque<Event> events_;
  std::uint64_t controls_ = 0;
  std::uint64_t bursts_ = 0;
};

static_assert(Lane<FakeLane>);

/// Two ends on two threads, of which only one runs at a time. A seed decides when they change over.
class FakeFabric {
 public:
  FakeFabric(std::uint64_t seed, const Traits& given_traits, const Misbehaviour& given_misbehaviour)
      : traits(given_traits), misbehaviour(given_misbehaviour), random_(seed) {}

  /// Runs `end(side)` for both sides.
  void run(const std::function<void(Side)>& end);
  bool chance(unsigned percent) { return random_() % 100 < percent; }
  /// Counts a poll, perhaps lets the other end run, and throws if the loops seem to be stuck.
  void tick(Side side);

  const Traits traits;
  const Misbehaviour misbehaviour;
  std::array<FakeLane*, 2> lanes{};
  std::uint64_t deliveries = 0;
  std::function<void()> on_delivery = [] {};

 private:
  void hand_over(Side from);

  std::mt19937_64 random_;
  std::mutex turn_mutex_;
  std::condition_variable turn_changed_;
  Side running_ = Side::client;
  bool one_has_left_ = false;
  std::uint64_t deliveries_seen_ = 0;
  std::uint64_t idle_polls_ = 0;
};

}  // namespace fabperf::testing
