#pragma once

#include <algorithm>

#include "bench/loops/queues.h"

namespace fabperf {

/// Posts whole batches of one shape while they fit in `max_wrs`, and returns whether the lane took them all. It is the
/// hottest loop, and posts the same as `post_burst` would, in fewer instructions.
template <bool LastIsSignalled, class Lane>
bool post_batches(Lane& lane, std::uint32_t link, SendCounts& sends, std::uint32_t max_wrs, std::uint32_t batch) {
  std::uint32_t left = max_wrs;
  std::uint32_t taken = batch;
  for (; left >= batch && taken == batch; left -= taken) {
    taken = lane.post(link, LastIsSignalled ? Burst::self_contained(batch) : Burst::quiet(batch));
  }
  sends.posted += max_wrs - left;
  sends.unsignalled = LastIsSignalled ? (taken == batch ? 0 : taken) : sends.unsignalled + max_wrs - left;
  return taken == batch;
}

/// Fills a link's window: up to `depth` requests in flight, posted in batches, with one in `signal_every` signalled.
/// Returns false if the lane was busy, and took fewer than it was offered.
template <class Lane, class Features>
bool fill_window(Lane& lane, Features& features, const LoopParams& params, std::uint32_t link, SendCounts& sends) {
  const std::uint32_t batch = params.work.batch;
  const std::uint32_t signal_every = params.work.signal_every;
  const auto post_burst = [&](std::uint32_t count, bool signal_last) {
    features.before_post(link, sends.posted, count);
    const std::uint32_t first_signal = signal_every - 1 - sends.unsignalled;
    const std::uint32_t taken = lane.post(link, {count, first_signal, signal_every, sends.unsignalled, signal_last});
    sends.posted += taken;
    sends.unsignalled = signal_last && taken == count ? 0 : sends.unsignalled + taken;
    while (sends.unsignalled >= signal_every) {  // A modulo, without a division.
      sends.unsignalled -= signal_every;
    }
    return taken == count;
  };
  const std::uint64_t left = sends.limit - sends.posted;
  const std::uint64_t room = std::min(params.depth - (sends.posted - sends.completed), features.credit(link));
  // The run's last message must be signalled, so it is kept for a burst of its own.
  const bool reaches_end = left <= room && left != 0;
  auto to_post = static_cast<std::uint32_t>(reaches_end ? left - 1 : std::min(room, left));
  for (std::uint64_t before = sends.posted; to_post >= batch; before = sends.posted) {
    const std::uint32_t before_signal = std::min(to_post, signal_every - 1 - sends.unsignalled);
    bool taken = true;
    if (!Features::per_request && batch == signal_every && sends.unsignalled == 0) {
      taken = post_batches<true>(lane, link, sends, to_post, batch);
    } else if (!Features::per_request && before_signal >= batch) {
      taken = post_batches<false>(lane, link, sends, before_signal, batch);
    } else {
      taken = post_burst(batch, false);
    }
    if (!taken) {
      return false;
    }
    to_post -= static_cast<std::uint32_t>(sends.posted - before);
  }
  if (reaches_end) {
    return post_burst(to_post + 1, true);
  }
  // Less than a batch fits. Post it only if no completion is coming that would make more room.
  return to_post == 0 || sends.posted - sends.completed != sends.unsignalled || post_burst(to_post, false);
}

}  // namespace fabperf
