#pragma once

#include <infiniband/verbs.h>

#include <array>

#include "transports/verbs/datapath/errors.h"

namespace fabperf::verbs {

/// A wr_id holds the link in its low half. Its high half is one of these tags, or the number of data requests that
/// the completion stands for. (A failed completion has no valid opcode.)
inline constexpr std::uint32_t receive_tag = 1U << 30U;
inline constexpr std::uint32_t control_tag = 1U << 31U;

[[nodiscard]] inline std::uint64_t wr_id(std::uint32_t tag, std::uint32_t link) {
  return std::uint64_t{tag} << 32U | link;
}

/// Enough to amortise a poll, and few enough that the send queue is filled again before it is empty.
using Completions = std::array<ibv_wc, 32>;

/// Polls once. Each receive goes to `on_receive(completion, low half of its wr_id)`, and the rest to `sink`.
std::uint32_t poll_cq(ibv_cq* queue, Completions& polled, auto& sink, auto on_receive) {
  const int count = ibv_poll_cq(queue, static_cast<int>(polled.size()), polled.data());
  if (count < 0) [[unlikely]] {
    fail_to_poll(count);
  }
  for (const ibv_wc* done = polled.data(); done != polled.data() + count; ++done) {
    if (done->status != IBV_WC_SUCCESS) [[unlikely]] {
      fail_completion(*done);
    }
    const auto link = static_cast<std::uint32_t>(done->wr_id);
    const auto tag = static_cast<std::uint32_t>(done->wr_id >> 32U);
    if (tag < receive_tag) {
      sink.on_retired(link, tag);
    } else if (tag == receive_tag) {
      on_receive(*done, link);
    } else {
      sink.on_control_done(link);
    }
  }
  return static_cast<std::uint32_t>(count);
}

}  // namespace fabperf::verbs
