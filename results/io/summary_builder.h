#pragma once

#include "results/io/spool.h"
#include "results/model/figures.h"
#include "results/model/sample.h"

namespace fabperf {

/// Collects what a case's summary needs from its repetitions. A histogram is 39 KB and a plan may have 100,000 cases,
/// so merged histograms wait in the spool.
class SummaryBuilder {
 public:
  /// `ends` are the measurements that `repetition` was made from.
  void add(const FullRepetition& repetition, const EndMeasurements& ends, Spool& spool);
  /// Empty if nothing was added.
  [[nodiscard]] std::optional<Summary> summary(const CaseIdentity& identity, const Spool& spool) const;

 private:
  struct RateSamples {
    Sample gbps;
    Sample messages_per_s;

    void add(const Rates& rates);
    [[nodiscard]] Rates median() const { return {median_of(gbps), median_of(messages_per_s)}; }
  };

  /// One direction, or the sum of both.
  struct FlowSamples {
    RateSamples rates;
    std::vector<RateSamples> mix;
    Loss loss;
    std::optional<Spool::Piece> round_trips;

    void add(const FlowFigures& flow, const Histogram& more_round_trips, Spool& spool);
    [[nodiscard]] FlowSummary summary(const CaseIdentity& identity, const Spool& spool) const;
  };

  FlowSamples total_;
  std::array<FlowSamples, 2> directions_;
  RateSamples load_;
};

}  // namespace fabperf
