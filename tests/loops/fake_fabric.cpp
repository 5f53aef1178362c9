#include "tests/loops/fake_fabric.h"

#include <cstring>
#include <stdexcept>
#include <thread>

#include "common/error.h"

namespace fabperf::testing {
namespace {

void demand(bool holds, const char* rule) {
  if (!holds) {
    throw std::logic_error(rule);
  }
}

}  // namespace

void FakeFabric::run(const std::function<void(Side)>& end) {
  const auto play = [&](Side side) {
    {
      std::unique_lock lock(turn_mutex_);
      turn_changed_.wait(lock, [&] { return running_ == side; });
    }
    end(side);
    const std::lock_guard lock(turn_mutex_);
    one_has_left_ = true;
    running_ = other(side);
    turn_changed_.notify_all();
  };
  std::thread server(play, Side::server);
  play(Side::client);
  server.join();
}

void FakeFabric::hand_over(Side from) {
  std::unique_lock lock(turn_mutex_);
  if (!one_has_left_) {
    running_ = other(from);
    turn_changed_.notify_all();
    turn_changed_.wait(lock, [&] { return running_ == from; });
  }
}

void FakeFabric::tick(Side side) {
  idle_polls_ = deliveries == deliveries_seen_ ? idle_polls_ + 1 : 0;
  deliveries_seen_ = deliveries;
  demand(idle_polls_ < 200'000 || misbehaviour.loss_percent != 0, "the loops have stopped getting anywhere");
  if (chance(15)) {
    hand_over(side);
  }
}

FakeLane::FakeLane(FakeFabric& fabric, Side side, std::uint32_t links, const LaneMemory& memory)
    : fabric_(fabric), side_(side), memory_(memory), links_(links) {
  fabric.lanes.at(static_cast<std::size_t>(side)) = this;
}

FakeLane& FakeLane::peer() { return *fabric_.lanes.at(static_cast<std::size_t>(other(side_))); }

std::uint32_t FakeLane::post(std::uint32_t link_index, const Burst& burst) {
  const Uncounted uncounted;
  Link& link = links_.at(link_index);
  const Work& work = config_->work;
  demand(burst.count >= 1 && burst.count <= work.batch, "a burst is empty or larger than the batch");
  ++bursts_;
  std::vector<std::uint32_t> retires(burst.count);
  burst.for_each_signal([&](std::uint32_t index, std::uint32_t count) { retires.at(index) = count; });
  std::uint32_t taken = 0;
  for (; taken < burst.count && !fabric_.chance(fabric_.misbehaviour.refusal_percent); ++taken) {
    Request& request = link.requests.emplace_back(Request{});
    request.aim = aims_.at(taken).value_or(WrAddress{});
    std::tie(request.op, request.size) = kinds_.at(taken);
    request.notice = link.notices_posted;
    link.notices_posted += notifies(request.op) ? 1U : 0U;
    places_.insert(request.aim.local);
    request.retires = retires[taken];
    request.number = link.posted++;
    demand(aims_.at(taken) || !work.verified, "a verified request was not aimed");
    demand(request.aim.local + request.size <= config_->layout.lane_bytes, "a request points outside the buffer");
    if (work.signal_every == 0) {
      demand(request.retires == 0, "an injected request asks for a completion");
      request.copy.assign(memory_.local + request.aim.local, memory_.local + request.aim.local + work.size);
      ++link.retired;
      continue;
    }
    demand(link.posted - link.retired <= (config_->streams ? config_->depth : config_->send_slots),
           "the send queue overflowed");
    const bool is_due = ++link.unsignalled == work.signal_every || (burst.closes && taken + 1 == burst.count);
    demand(request.retires == (is_due ? link.unsignalled : 0), "a request is signalled out of turn");
    link.unsignalled = is_due ? 0 : link.unsignalled;
  }
  std::ranges::fill(aims_, std::nullopt);
  return taken;
}

std::uint32_t FakeLane::refill(std::uint32_t link, std::uint32_t count) {
  demand(count <= config_->work.receive_batch, "a refill is larger than its batch");
  std::uint32_t taken = 0;
  while (taken < count && refill_at(link, 0)) {
    ++taken;
  }
  return taken;
}

bool FakeLane::refill_at(std::uint32_t link, std::uint64_t offset) {
  const Uncounted uncounted;
  if (fabric_.chance(fabric_.misbehaviour.refusal_percent)) {
    return false;
  }
  links_.at(link).receives.push_back(offset);
  demand(links_[link].receives.size() <= config_->receive_slots, "the receive queue overflowed");
  return true;
}

bool FakeLane::post_control(std::uint32_t link_index, Kind kind) {
  const Uncounted uncounted;
  Link& link = links_.at(link_index);
  demand(!link.control_in_flight, "two control operations are in flight");
  if (fabric_.chance(fabric_.misbehaviour.refusal_percent)) {
    return false;
  }
  link.control_in_flight = true;
  ++controls_;
  Request& request = link.requests.emplace_back(Request{});
  request.kind = kind;
  request.follows = link.retired;
  return true;
}

void FakeLane::move_data(const Request& request, std::uint64_t target_offset) {
  const Misbehaviour& faults = fabric_.misbehaviour;
  const Op op = request.op;
  std::byte* local = memory_.local + request.aim.local;
  std::byte* remote = peer().memory_.exposed + target_offset;
  fabric_.on_delivery();
  if (++fabric_.deliveries == faults.fail_at) {
    throw peer_error("completion_error", "the planned failure", "");
  }
  if (fabric_.deliveries == faults.drop_at) {
    return;
  }
  if (is_atomic(op)) {
    std::uint64_t value = 0;
    std::memcpy(&value, remote, sizeof value);
    std::memcpy(local, &value, sizeof value);
    const std::uint64_t swapped = value == request.aim.compare ? request.aim.operand : value;
    value = op == Op::fetch_add ? value + request.aim.operand : swapped;
    std::memcpy(remote, &value, sizeof value);
  } else if (op == Op::read) {
    std::memcpy(local, remote, request.size);
  } else {
    std::memcpy(remote, request.copy.empty() ? local : request.copy.data(), request.size);
  }
  if (fabric_.deliveries == faults.corrupt_at) {
    (op == Op::read ? local : remote)[faults.corrupt_offset] ^= std::byte{0x10};
  }
}

bool FakeLane::deliver(std::uint32_t link_index, Request& request) {
  Link& link = links_[link_index];
  Mailbox& own = memory_.mailboxes[link_index];
  Mailbox& theirs = peer().memory_.mailboxes[link_index];
  if (request.kind == Kind::announcement) {
    theirs.announced.write(own.outgoing.read().value());
  } else if (request.kind == Kind::probe) {
    const auto overtakes = [&](const Request& earlier) {
      return earlier.kind == Kind::data && earlier.op == Op::write && !earlier.delivered &&
             earlier.number < request.follows;
    };
    if (std::ranges::any_of(link.requests, overtakes)) {
      return false;
    }
    own.fetched.write(theirs.published.read().value());
  } else {
    const Link& target = peer().links_[link_index];
    // Messages are matched to receives in order, even when their data lands out of order.
    const std::uint64_t place = request.notice - link.notices_given;
    if (config_->lossy && (place >= target.receives.size() || fabric_.chance(fabric_.misbehaviour.loss_percent))) {
      ++fabric_.deliveries;
      ++link.notices_given;
      request.lost = true;
      return true;
    }
    if (notifies(request.op) && place >= target.receives.size()) {
      demand(!fabric_.traits.needs_credits, "a message found no receive");
      return false;
    }
    move_data(request, request.op == Op::send ? target.receives[place] : request.aim.remote);
    ++link.delivered;
  }
  return true;
}

void FakeLane::deliver_some(std::uint32_t link_index) {
  Link& link = links_[link_index];
  for (Request& request : link.requests) {
    request.delivered =
        request.delivered || (!fabric_.chance(fabric_.misbehaviour.delay_percent) && deliver(link_index, request));
    if ((!request.delivered && !fabric_.misbehaviour.reorders) || (config_->lossy && request.number >= link.noticed)) {
      break;
    }
  }
  for (Request& request : link.requests) {
    if (request.delivered && request.kind == Kind::data && request.number == link.noticed) {
      ++link.noticed;
      if (std::deque<std::uint64_t>& receives = peer().links_[link_index].receives;
          notifies(request.op) && !request.lost) {
        peer().events_.push_back({Kind::data,
                                  link_index,
                                  0,
                                  request.size,
                                  {receives.front(), static_cast<std::uint32_t>(request.aim.operand)}});
        receives.pop_front();
        ++link.notices_given;
      }
    }
  }
}

void FakeLane::complete_some(std::uint32_t link_index) {
  Link& link = links_[link_index];
  for (Request& request : link.requests) {
    if (request.completed) {
      continue;
    }
    const bool may_be_early = request.kind == Kind::data && !fabric_.traits.proves_arrival && !fetches(request.op);
    if ((!request.delivered && !may_be_early) || fabric_.chance(fabric_.misbehaviour.delay_percent)) {
      break;
    }
    if (!request.delivered && request.copy.empty()) {
      request.copy.assign(memory_.local + request.aim.local, memory_.local + request.aim.local + request.size);
    }
    request.completed = true;
    if (request.kind != Kind::data || request.retires != 0) {
      events_.push_back({request.kind, link_index, request.retires, 0});
    }
  }
  std::erase_if(link.requests, [&](const Request& request) {
    return request.completed && request.delivered && (request.kind != Kind::data || request.number < link.noticed);
  });
}

void FakeLane::advance() {
  const Uncounted uncounted;
  fabric_.tick(side_);
  for (std::uint32_t link = 0; link < links_.size(); ++link) {
    deliver_some(link);
    complete_some(link);
  }
}

bool FakeLane::next_event(Event& event) {
  if (events_.empty() || fabric_.chance(fabric_.misbehaviour.delay_percent)) {
    return false;
  }
  event = events_.front();
  events_.pop_front();
  links_[event.link].retired += event.retires;
  links_[event.link].control_in_flight &= event.kind == Kind::data;
  return true;
}

}  // namespace fabperf::testing
