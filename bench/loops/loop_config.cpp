#include "bench/loops/loop_config.h"

namespace fabperf {

Rules::Rules(const Plan& plan, const Traits& traits) {
  // In a ping-pong the answer is proof and credit in one. Unreliable queue pairs have no reads to fetch either with.
  if (plan.echoes() || plan.qp_type != QpType::rc) {
    return;
  }
  if (plan.verify) {
    proof = Proof::count;
    credits = !is_atomic(plan.op);
    announces = !notifies(plan.op) || plan.mix;
    return;
  }
  if (!fetches(plan.op) && !traits.proves_arrival) {
    proof = notifies(plan.op) ? Proof::count : Proof::probe;
  }
  credits = traits.needs_credits && notifies(plan.op);
}

LoopConfig::LoopConfig(const Plan& plan, const Tuning& tuning, const Traits& traits, Side own_side,
                       std::uint32_t lane_links, const Work& case_work, std::uint32_t case_depth)
    : side(own_side),
      work(case_work),
      layout(plan, tuning),
      rules(plan, traits),
      links(lane_links),
      depth(case_depth),
      send_slots(tuning.send_slots),
      receive_slots(plan.posts(other(own_side)) ? tuning.receive_slots : 0),
      streams(plan.streams()),
      responds(plan.posts(other(own_side))),
      needs_progress(traits.needs_progress),
      // Only behind a window deep enough that the initiator has work for the whole of the rest.
      rests(traits.polling_contends && case_depth >= 64),
      sleeps(plan.events),
      times_arrivals(plan.times_arrivals(own_side)),
      is_symmetric_ping_pong(plan.is_symmetric_ping_pong()),
      moves_first(own_side == (plan.peer.server_writes_first && plan.op == Op::write ? Side::server : Side::client)),
      mix(plan.mix),
      walk{case_work.steps, case_work.stride, false},
      roams(plan.working_set != 0),
      poisson(plan.poisson),
      lossy(plan.qp_type != QpType::rc),
      counts_loss(plan.counts_loss()),
      shares_receives(plan.shares_receives),
      windowed(plan.is_windowed()) {
  if (roams) {
    walk.stride = round_up(work.size, cache_line_bytes);
    walk = {std::max<std::uint64_t>(plan.working_set / plan.threads / walk.stride, 1), walk.stride,
            plan.walks_at_random};
  }
  const auto led_by = [&](Side leader) -> LinkRange {
    if (plan.echoes() && plan.bidirectional) {
      return {leader == Side::client ? 0 : links / 2, links / 2};
    }
    return {0, plan.measures(leader) ? links : 0};
  };
  leads = led_by(side);
  messages_per_s = plan.rate.messages_per_s(plan.mean_size(work.size)) * leads.count / plan.queue_pairs.value_or(1);
  if (plan.echoes() && !is_symmetric_ping_pong) {
    follows = led_by(other(side));
  }
}

}  // namespace fabperf
