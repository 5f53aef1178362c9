#pragma once

#include <algorithm>

#include "bench/loops/features/feature.h"

namespace fabperf {

/// Several features as one. Each hook calls them in the order given.
template <class... Each>
class FeatureSet : Each... {
 public:
  explicit FeatureSet(const auto& context) : Each(context)..., links_(context.config.links) {}

  static constexpr bool per_request = (Each::per_request || ...);

  void on_start(const Meter& meter) { (Each::on_start(meter), ...); }
  [[nodiscard]] std::uint64_t credit(std::uint32_t link) const { return std::min({Each::credit(link)...}); }
  void before_post(std::uint32_t link, std::uint64_t first, std::uint32_t count) {
    (Each::before_post(link, first, count), ...);
  }
  void on_completed(std::uint32_t link, std::uint32_t count) { (Each::on_completed(link, count), ...); }
  bool post_control(std::uint32_t link, bool drained) { return (Each::post_control(link, drained) && ...); }
  void on_control_done(std::uint32_t link) { (Each::on_control_done(link), ...); }
  [[nodiscard]] bool is_confirmed(std::uint32_t link) const { return (Each::is_confirmed(link) && ...); }
  void after_poll(bool found) { (Each::after_poll(found), ...); }
  [[nodiscard]] std::uint64_t waits() const { return (Each::waits() + ...); }
  void on_clock(std::uint64_t now, const Meter& meter) { (Each::on_clock(now, meter), ...); }
  void on_stop_posting() { (Each::on_stop_posting(), ...); }
  bool has_time_left(const Meter& meter) { return (Each::has_time_left(meter) || ...); }
  [[nodiscard]] std::uint64_t head_start() const { return (Each::head_start() + ...); }
  bool is_whole(std::uint32_t link) { return (Each::is_whole(link) && ...); }
  bool on_arrived(std::uint32_t link, std::uint64_t bytes) { return (Each::on_arrived(link, bytes) && ...); }
  void before_refill() { (Each::before_refill(), ...); }
  [[nodiscard]] bool places_receives() const { return (Each::places_receives() || ...); }
  bool post_receives(std::uint32_t link) { return ((!Each::places_receives() || Each::post_receives(link)) && ...); }
  void after_refill(std::uint32_t link) { (Each::after_refill(link), ...); }
  void after_serve(std::uint32_t completions) { (Each::after_serve(completions), ...); }

  /// Waiting for the target to refill a verified slot is no part of a read's latency, so the loop is told of it.
  bool waited_for_credit(auto& loop, std::uint32_t link) {
    return post_controls_until(loop, link, false, [&] { return credit(link) != 0; });
  }

  /// Ends a ping-pong only once the target has checked all that it has to.
  void confirm_all(auto& loop) {
    for (std::uint32_t link = 0; per_request && link < links_; ++link) {
      post_controls_until(loop, link, true, [&] { return is_confirmed(link); });
    }
  }

 private:
  /// Returns whether it had to wait.
  bool post_controls_until(auto& loop, std::uint32_t link, bool drained, auto ready) {
    if (ready()) {
      return false;
    }
    loop.wait_until([&] {
      if (ready()) {
        return true;
      }
      // If the lane is busy, the next iteration tries again.
      post_control(link, drained);
      return false;
    });
    return true;
  }

  std::uint32_t links_;
};

}  // namespace fabperf
