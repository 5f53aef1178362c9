#pragma once

#include <optional>

#include "bench/plan/tuning.h"
#include "common/clock.h"

namespace fabperf {

/// What convinces the initiator that its messages have arrived.
enum class Proof : std::uint8_t {
  completion,  ///< Its own completions.
  probe,       ///< A read that follows them on the same link.
  count,       ///< The target's count, fetched with such a read.
};

/// What the two ends tell each other through their mailboxes.
struct Rules {
  Rules(const Plan& plan, const Traits& traits);

  Proof proof = Proof::completion;
  bool credits = false;    ///< The initiator may not run ahead of the target's allowance.
  bool announces = false;  ///< The target sees no completions, and must be told what to check or restock.

  [[nodiscard]] bool probes() const { return proof != Proof::completion || credits; }
};

struct LinkRange {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

struct Walk {
  std::uint64_t places = 1;
  std::uint64_t stride = 0;
  bool at_random = false;
};

/// One lane's part in one case.
struct LoopConfig {
  LoopConfig(const Plan& plan, const Tuning& tuning, const Traits& traits, Side own_side, std::uint32_t lane_links,
             const Work& case_work, std::uint32_t case_depth);

  Side side;
  Work work;
  Layout layout;
  Rules rules;
  std::uint32_t links;
  std::uint32_t depth;
  std::uint32_t send_slots;
  std::uint32_t receive_slots;
  LinkRange leads;    ///< The links on which this end measures.
  LinkRange follows;  ///< The links on which it echoes.
  bool streams;
  bool responds;  ///< The peer posts towards this end.
  bool needs_progress;
  bool rests;                   ///< As a target, it leaves the queue alone for a moment after a lean poll.
  bool sleeps;                  ///< It waits for completion events.
  bool times_arrivals;          ///< It posts nothing, and times what arrives.
  bool is_symmetric_ping_pong;  ///< Both ends time the one ping-pong, and nothing but its count or its length ends it.
  bool moves_first;
  bool crowded = false;  ///< Another poller shares this CPU, and gets it whenever this one is idle.

  std::shared_ptr<const Mix> mix;
  Walk walk;
  bool roams;                 ///< Through a working set.
  double messages_per_s = 0;  ///< This lane's share of a set rate.
  bool poisson;
  bool lossy;  ///< Messages may be lost.
  bool counts_loss;
  bool shares_receives;
  bool windowed;
  std::uint64_t seed = 0;

  /// Whether each request is pointed at a place of its own.
  [[nodiscard]] bool aims() const { return work.verified || work.numbered || roams || mix; }
  /// Whether it needs the variant of its loop that has the features. The plain one has none of them in its code.
  [[nodiscard]] bool is_guarded() const { return aims() || rules.credits || windowed || messages_per_s != 0; }
  /// How many of a link's first `messages` the target counts.
  [[nodiscard]] std::uint64_t counted_in(std::uint64_t messages) const {
    return mix && !work.verified ? mix->sends_in(messages) : messages;
  }

  /// Whether this end needs a polling thread at all. The target of plain one-sided verbs does not.
  [[nodiscard]] bool polls() const {
    return leads.count != 0 || follows.count != 0 || needs_progress || notifies(work.op) || work.verified;
  }
};

/// How long to go on: for `messages` on each link, or else for `duration`.
struct RunLength {
  std::optional<std::uint64_t> messages;
  Duration duration{};
};

}  // namespace fabperf
