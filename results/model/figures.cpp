#include "results/model/figures.h"

#include <numeric>
#include <vector>

#include "common/json.h"
#include "results/gate/statistics.h"

namespace fabperf {
namespace {

double seconds_of(std::uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

double rate_of(std::uint64_t messages, std::uint64_t elapsed_ns) {
  return elapsed_ns == 0 ? 0 : static_cast<double>(messages) / seconds_of(elapsed_ns);
}

double latency_scale(const CaseIdentity& identity) {
  return identity.latency == LatencyKind::half_round_trip ? 0.5 : 1;
}

Json series_figures(const CaseIdentity& identity, const Flow& flow) {
  const std::uint64_t width = flow.series.width_ns();
  std::vector<Interval> intervals = flow.series.intervals();
  // Draining leaves a sliver after the last whole interval, and a rate over a sliver is noise.
  while (intervals.size() > 1 && flow.elapsed_ns < (intervals.size() - 1) * width + width / 2) {
    intervals[intervals.size() - 2].merge(intervals.back());
    intervals.pop_back();
  }
  Json rows = Json::array();
  for (std::size_t index = 0; index < intervals.size(); ++index) {
    const std::uint64_t start = index * width;
    rows.push_back(interval_figures(identity, intervals[index], start,
                                    index + 1 < intervals.size() ? width : flow.elapsed_ns - start));
  }
  return rows;
}

void add_mix_figures(Json& figures, const CaseIdentity& identity, const Flow& flow, double messages_per_s) {
  // A flow that was abandoned has not said what it held.
  if (flow.messages == 0 || std::accumulate(flow.parts.begin(), flow.parts.end(), std::uint64_t{0}) != flow.messages) {
    return;
  }
  std::uint64_t bytes = 0;
  for (std::size_t index = 0; index < identity.parts.size(); ++index) {
    const auto& [op, size] = identity.parts[index];
    const std::uint64_t messages = flow.parts.at(index);
    Json part = {{"op", op}, {"size_bytes", size}, {"messages", messages}, {"bytes", messages * size}};
    part.update(rate_figures({.size_bytes = size},
                             messages_per_s * static_cast<double>(messages) / static_cast<double>(flow.messages)));
    figures["mix"].push_back(std::move(part));
    bytes += messages * size;
  }
  figures["bytes"] = bytes;
  figures["bandwidth_gbps"] =
      messages_per_s * static_cast<double>(bytes) / static_cast<double>(flow.messages) * 8 / 1e9;
}

/// An unreliable stream's initiator knows only what it sent.
Flow as_it_arrived(Flow flow, const std::optional<Measurement>& target) {
  if (target && target->arrivals) {
    flow.lost = flow.messages - std::min(flow.messages, target->arrivals->messages);
    flow.messages -= flow.lost;
    flow.elapsed_ns = std::max(flow.elapsed_ns, target->arrivals->span_ns);
    flow.confirmed = true;
  }
  return flow;
}

Json flow_figures(const CaseIdentity& identity, const Flow& flow, double messages_per_s, bool counts_loss) {
  Json figures = {{"complete", flow.complete},
                  {"arrival_confirmed", flow.confirmed},
                  {"messages", flow.messages},
                  {"bytes", flow.messages * identity.size_bytes},
                  {"elapsed_s", seconds_of(flow.elapsed_ns)}};
  figures.update(rate_figures(identity, messages_per_s));
  add_mix_figures(figures, identity, flow, messages_per_s);
  if (counts_loss) {
    figures["loss"] = loss_figures(flow.messages + flow.lost, flow.lost);
  }
  if (identity.latency != LatencyKind::none) {
    figures["latency_ns"] = latency_figures(identity, flow.round_trips);
    figures["histogram_ns"] = flow.round_trips.buckets(latency_scale(identity));
  } else {
    figures["polls"] = flow.polls;
    figures["empty_polls"] = flow.empty_polls;
  }
  figures["intervals"] =
      flow.has_series && identity.latency != LatencyKind::call ? series_figures(identity, flow) : Json::array();
  return figures;
}

}  // namespace

Json rate_figures(const CaseIdentity& identity, double messages_per_s) {
  return {{"bandwidth_gbps", messages_per_s * static_cast<double>(identity.size_bytes) * 8 / 1e9},
          {"messages_per_s", messages_per_s}};
}

Json latency_figures(const CaseIdentity& identity, const Histogram& round_trips) {
  if (round_trips.count() == 0) {
    return nullptr;
  }
  const double scale = latency_scale(identity);
  const auto percentile = [&](std::uint32_t parts_per_million) {
    const auto value = round_trips.percentile(parts_per_million);
    return value ? Json(*value * scale) : Json(nullptr);
  };
  return {
      {"kind", std::array{"", "half_round_trip", "round_trip", "call"}.at(static_cast<std::size_t>(identity.latency))},
      {"samples", round_trips.count()},
      {"min", static_cast<double>(round_trips.min()) * scale},
      {"p50", percentile(500'000)},
      {"p90", percentile(900'000)},
      {"p99", percentile(990'000)},
      {"p99_9", percentile(999'000)},
      {"p99_99", percentile(999'900)},
      {"max", static_cast<double>(round_trips.max()) * scale},
      {"mean", round_trips.mean() * scale},
      {"stddev", round_trips.stddev() * scale}};
}

Json interval_figures(const CaseIdentity& identity, const Interval& interval, std::uint64_t start_ns,
                      std::uint64_t elapsed_ns) {
  Json figures = {
      {"start_s", seconds_of(start_ns)}, {"elapsed_s", seconds_of(elapsed_ns)}, {"messages", interval.count}};
  figures.update(rate_figures(identity, rate_of(interval.count, elapsed_ns)));
  if (identity.latency != LatencyKind::none) {
    const double scale = latency_scale(identity);
    figures["latency_ns"] = nullptr;
    if (interval.count != 0) {
      figures["latency_ns"] = {
          {"min", static_cast<double>(interval.min_ns) * scale},
          {"mean", static_cast<double>(interval.sum_ns) * scale / static_cast<double>(interval.count)},
          {"max", static_cast<double>(interval.max_ns) * scale}};
    }
  }
  return figures;
}

Json repetition_figures(const CaseIdentity& identity, const EndMeasurements& ends, std::size_t directions) {
  std::optional<Flow> total;
  double total_rate = 0;
  bool counts_loss = false;
  Json fairness;
  Json each = Json::array();
  Json samples = Json::array();
  Json usage = Json::object();
  Json counters = Json::object();
  for (std::size_t end = 0; end < ends.size(); ++end) {
    const std::optional<Measurement>& measured = ends.at(end);
    const char* name = end_names.at(end);
    usage[name] = measured ? or_null(measured->usage) : Json();
    counters[name] = measured ? Json(measured->counters) : Json::object();
    if (measured && measured->flow) {
      const Flow flow = as_it_arrived(*measured->flow, ends.at(1 - end));
      counts_loss = measured->counts_loss && flow.confirmed;
      for (const auto& [key, rates] :
           {std::pair{"queue_pairs", &measured->link_rates}, {"threads", &measured->thread_rates}}) {
        if (rates->size() > 1) {
          fairness[name][key] = fairness_figures(*rates);
        }
      }
      const double rate = rate_of(flow.messages, flow.elapsed_ns);
      total_rate += rate;
      for (const std::uint64_t round_trip : measured->samples_ns) {
        samples.push_back(static_cast<double>(round_trip) * latency_scale(identity));
      }
      if (total) {
        total->merge(flow);
      } else {
        total = flow;
      }
      if (directions > 1) {
        each.push_back({{"initiator", name}});
        each.back().update(flow_figures(identity, flow, rate, counts_loss));
      }
    }
  }
  if (!total) {
    return nullptr;
  }
  total->complete = total->complete && (directions == 1 || each.size() == directions);
  Json figures = flow_figures(identity, *total, total_rate, counts_loss);
  if (!fairness.is_null()) {
    figures["fairness"] = std::move(fairness);
  }
  if (directions > 1) {
    figures["directions"] = std::move(each);
  }
  if (!samples.empty()) {
    figures["samples_ns"] = std::move(samples);
  }
  figures["cpu"] = std::move(usage);
  figures["counters"] = std::move(counters);
  return figures;
}

double peak_rate(const Json& flow) {
  double peak = 0;
  for (const Json& interval : flow.at("intervals")) {
    peak = std::max(peak, interval.at("messages_per_s").get<double>());
  }
  return peak;
}

double link_rate_gbps(const std::array<const Json*, 2>& machines) {
  return std::min(number_at(*machines[0], "link_rate_gbps"), number_at(*machines[1], "link_rate_gbps"));
}

Json fairness_figures(const std::vector<double>& rates) {
  const double sum = std::accumulate(rates.begin(), rates.end(), 0.0);
  const double squares = std::inner_product(rates.begin(), rates.end(), rates.begin(), 0.0);
  return {{"count", rates.size()},
          {"min", std::ranges::min(rates)},
          {"median", median_of(rates)},
          {"max", std::ranges::max(rates)},
          {"jain", squares == 0 ? 1 : sum * sum / squares / static_cast<double>(rates.size())}};
}

Json loss_figures(std::uint64_t sent, std::uint64_t lost) {
  return {{"sent", sent},
          {"lost", lost},
          {"percent", 100 * static_cast<double>(lost) / static_cast<double>(std::max<std::uint64_t>(sent, 1))}};
}

}  // namespace fabperf
