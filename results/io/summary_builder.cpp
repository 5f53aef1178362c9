#include "results/io/summary_builder.h"

#include <bit>
#include <cstring>

namespace fabperf {
namespace {

// A Histogram is plain memory, and nearly all zeroes. The spool holds its other words, each after its index.
using HistogramWords = std::array<std::uint64_t, sizeof(Histogram) / sizeof(std::uint64_t)>;
using IndexedWord = std::array<std::uint64_t, 2>;

std::string pack(const Histogram& histogram) {
  const auto words = std::bit_cast<HistogramWords>(histogram);
  std::string bytes;
  for (std::size_t index = 0; index < words.size(); ++index) {
    if (words.at(index) != 0) {
      const auto entry = std::bit_cast<std::array<char, sizeof(IndexedWord)>>(IndexedWord{index, words.at(index)});
      bytes.append(entry.data(), entry.size());
    }
  }
  return bytes;
}

Histogram unpack(const std::string& bytes) {
  HistogramWords words{};
  for (std::size_t offset = 0; offset < bytes.size(); offset += sizeof(IndexedWord)) {
    IndexedWord entry{};
    std::memcpy(entry.data(), &bytes[offset], sizeof entry);
    words.at(entry[0]) = entry[1];
  }
  return std::bit_cast<Histogram>(words);
}

}  // namespace

void SummaryBuilder::RateSamples::add(const Rates& rates) {
  gbps.push_back(rates.gbps);
  messages_per_s.push_back(rates.messages_per_s);
}

void SummaryBuilder::FlowSamples::add(const FlowFigures& flow, const Histogram& more_round_trips, Spool& spool) {
  rates.add(flow);
  mix.resize(std::max(mix.size(), flow.mix.size()));
  for (std::size_t part = 0; part < flow.mix.size(); ++part) {
    mix[part].add(flow.mix[part]);
  }
  if (flow.loss) {
    loss = {loss.sent + flow.loss->sent, loss.lost + flow.loss->lost};
  }
  if (more_round_trips.count() != 0) {
    Histogram merged = round_trips ? unpack(spool.fetch(*round_trips)) : Histogram();
    merged.merge(more_round_trips);
    round_trips = spool.keep(pack(merged));
  }
}

FlowSummary SummaryBuilder::FlowSamples::summary(const CaseIdentity& identity, const Spool& spool) const {
  FlowSummary summary;
  static_cast<Rates&>(summary) = rates.median();
  for (std::size_t part = 0; part < mix.size(); ++part) {
    summary.mix.push_back({mix[part].median(), identity.parts.at(part).first, identity.parts.at(part).second, 0});
  }
  if (loss.sent != 0) {
    summary.loss = loss;
  }
  summary.latency.kind = identity.latency;
  if (identity.latency != LatencyKind::none && round_trips) {
    summary.latency = latency_of(identity.latency, unpack(spool.fetch(*round_trips)));
  }
  return summary;
}

void SummaryBuilder::add(const FullRepetition& repetition, const EndMeasurements& ends, Spool& spool) {
  Histogram both;
  for (const std::optional<Measurement>& end : ends) {
    if (end && end->flow) {
      both.merge(end->flow->round_trips);
    }
  }
  total_.add(repetition, both, spool);
  for (const FlowFigures& direction : repetition.directions) {
    directions_.at(direction.initiator).add(direction, ends.at(direction.initiator)->flow->round_trips, spool);
  }
  if (repetition.load) {
    load_.add(*repetition.load);
  }
}

std::optional<Summary> SummaryBuilder::summary(const CaseIdentity& identity, const Spool& spool) const {
  if (total_.rates.gbps.empty()) {
    return std::nullopt;
  }
  Summary summary{total_.summary(identity, spool), std::nullopt, {}};
  if (!load_.gbps.empty()) {
    summary.load = load_.median();
  }
  for (std::size_t end = 0; end < directions_.size(); ++end) {
    if (!directions_.at(end).rates.gbps.empty()) {
      summary.directions.push_back(directions_.at(end).summary(identity, spool));
      summary.directions.back().initiator = end;
    }
  }
  return summary;
}

}  // namespace fabperf
