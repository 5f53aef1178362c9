#include "tests/support/simulated_fleet.h"

#include <fmt/format.h>

#include <thread>

#include "bench/plan/options.h"

namespace fabperf::mesh {

SimulatedFleet::SimulatedFleet(std::uint32_t ranks, std::uint32_t rails, std::uint64_t seed)
    : rails_(rails),
      nics_(std::size_t{ranks} * rails),
      random_(seed),
      orders_(ranks),
      codecs_(ranks),
      flows_(nics_.size()) {
  for (Nic& one : nics_) {
    // No two healthy NICs are quite alike.
    one.sends = one.receives = 1 - std::abs(std::normal_distribution(0.0, 0.007)(random_));
  }
  for (std::uint32_t rank = 0; rank < ranks; ++rank) {
    due_.emplace_back(rank, "hello");
  }
}

std::string SimulatedFleet::host(std::uint32_t rank) { return fmt::format("node{:04}", rank); }

std::array<std::uint32_t, 2> SimulatedFleet::nics_of(std::uint32_t rank, const Json& order) const {
  const auto rail = [&](const char* key) {
    return order.contains(key) ? static_cast<std::uint32_t>(text_at(order, key).back() - '0') : 0;
  };
  const auto target =
      order.contains("server") ? static_cast<std::uint32_t>(std::stoul(text_at(order, "server"))) : rank;
  return {rank * rails_ + rail("device"), target * rails_ + rail("remote-device")};
}

void SimulatedFleet::send(std::uint32_t rank, Json message) {
  const auto type = message.at("type").get<std::string>();
  if (type == "welcome") {
    plan_ = rank == 0 ? plan_from_json(message.at("plan")) : plan_;
    due_.emplace_back(rank, "listening");
  } else if (type == "round" && !frozen.contains(rank)) {
    if (std::exchange(is_measuring_, false)) {
      std::ranges::fill(flows_, std::array{0U, 0U});
      flows_in_round_ = 0;
    }
    orders_[rank] = std::move(message.at("flows"));
    for (const Json& order : orders_[rank]) {
      const auto ends = nics_of(rank, order);
      ++flows_[ends[0]][0];
      ++flows_[ends[1]][1];
      ++flows_in_round_;
    }
    due_.emplace_back(rank, "ready");
  } else if (type == "go") {
    is_measuring_ = true;
    due_.emplace_back(rank, "done");
  } else if (type == "heartbeat" && !frozen.contains(rank)) {
    due_.emplace_back(rank, "heartbeat");
  }
}

std::optional<Json> SimulatedFleet::receive(Deadline deadline) {
  if (due_.empty()) {
    std::this_thread::sleep_until(deadline);
    return std::nullopt;
  }
  const auto [rank, word] = due_.front();
  due_.pop_front();
  const std::string_view type = word;
  std::string text = fmt::format(R"({{"type":"{}","from":{})", type, rank);
  if (type == "hello") {
    text += R"(,"introduction":)" + to_text(introduction(rank));
  } else if (type == "listening") {
    text += fmt::format(R"(,"server":"{}")", rank);
  } else if (type == "done") {
    text += R"(,"flows":[)";
    for (const Json& order : orders_[rank]) {
      text += (text.ends_with('[') ? "" : ",") + to_text(fly(rank, order));
    }
    text += ']';
  }
  return parse_message(text + '}');
}

Json SimulatedFleet::introduction(std::uint32_t rank) {
  Json nics = Json::array();
  for (std::uint32_t rail = 0; rail < rails_; ++rail) {
    if (nic(rank, rail).state != "absent") {
      nics.push_back({{"device", fmt::format("sim{}", rail)}, {"port", 1}, {"state", nic(rank, rail).state}});
    }
  }
  const Json address = {
      {"interface", "eth0"}, {"address", host(rank)}, {"subnet", ""}, {"ipv4", true}, {"default", true}};
  return {{"machine", {{"hostname", host(rank)}}},
          {"nics", nics},
          {"slingshot", false},
          {"network", host(rank)},
          {"addresses", Json::array({address})}};
}

Json SimulatedFleet::machine(std::uint32_t nic) const {
  Json facts = {{"cpu", "simulated"},
                {"device", fmt::format("sim{}", nic % rails_)},
                {"link_rate_gbps", 400},
                {"firmware", "2.0"},
                {"driver", "simulated"},
                {"mtu", 4096},
                {"pcie", {{"width", 16}, {"speed_gt_per_s", 32}}}};
  facts.update(nics_[nic].facts);
  return facts;
}

Record SimulatedFleet::record(double speed) const {
  static const std::string settings =
      R"({"transport":"verbs","qp_type":"rc","post_api":"extended","read_depth":16,"mtu":4096,"sl":0,)"
      R"("gid_index":null,"tclass":null,"qp_timeout":14,"retries":7,"fallback":false,"loopback":false,"bidir":false,)"
      R"("verified":false,"events":false,"pinned":true,"qps":1,"threads":1,"depth":128,"batch":4,"signal_every":4,)"
      R"("inline_bytes":0,"arrival":"completion","memory":"host","remote_memory":"host","duration_s":1.0})";
  const double gbps = 392 * speed;
  const double rate = gbps * 1e9 / 8 / 65536;
  const double latency = 1500 / speed;
  std::string figures = fmt::format(R"("bandwidth_gbps":{},"messages_per_s":{})", gbps, rate);
  if (!plan_.streams()) {
    figures += fmt::format(
        R"(,"latency_ns":{{"kind":"half_round_trip","min":{0},"p50":{0},"p90":{0},"p99":{0},"p99_9":{0},"max":{0},"mean":{0},"stddev":0}})",
        latency);
  }
  std::string marks;
  std::string missed;
  if (const double mark = 4 * plan_.marks.link_percent; mark != 0) {
    const std::string message =
        fmt::format("bandwidth is {:.6g} Gb/s, and the mark is {:g} Gb/s ({:g}% of 400)", gbps, mark, mark / 4);
    marks = fmt::format(R"("marks":[{{"mark":"min-bandwidth","met":{},"message":"{}"}}],)", gbps >= mark, message);
    missed = gbps >= mark ? "" : "--min-bandwidth: " + message;
  }
  return {
      fmt::format(
          R"("status":"ok","summary":{{{0}}},{1}"repetitions":[{{"messages":{2:.0f},"bytes":{3:.0f},"elapsed_s":1.000012345,{0}}}])",
          figures, marks, rate, rate * 65536),
      settings, plan_.streams() ? gbps : latency, rate, missed};
}

Json SimulatedFleet::fly(std::uint32_t rank, const Json& order) {
  const auto ends = nics_of(rank, order);
  const Nic& from = nics_[ends[0]];
  const Nic& to = nics_[ends[1]];
  Json report = {{"id", order.at("id")}};
  if (order.contains("describe")) {
    report["machines"] = {machine(ends[0]), machine(ends[1])};
  }
  if (from.is_dead || to.is_dead || frozen.contains(ends[1] / rails_)) {
    ++deadlines_missed;
    report["problem"] = Problem{Exit::peer, "timeout", "no progress for 10s while warming up", "", "client"};
    report["records"].push_back(codecs_[rank].encode(unmeasured_record()));
    return report;
  }
  const auto path = paths.find({rank, ends[1] / rails_});
  double speed = std::min(
      {from.sends / flows_[ends[0]][0], to.receives / flows_[ends[1]][1], path == paths.end() ? 1 : path->second});
  speed *= 1 - std::abs(std::normal_distribution(0.0, noise)(random_));
  if (flows_in_round_ > 1 && std::bernoulli_distribution(congestion)(random_)) {
    speed *= std::uniform_real_distribution(0.4, 0.8)(random_);
  }
  if (!from.counters.empty() || !to.counters.empty()) {
    report["counters"].push_back({{"client", from.counters}, {"server", to.counters}});
  }
  report["records"].push_back(codecs_[rank].encode(record(speed)));
  return report;
}

}  // namespace fabperf::mesh
