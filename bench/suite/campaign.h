#pragma once

#include "bench/control/client.h"
#include "bench/suite/suite.h"

namespace fabperf {

/// One way of running every case. `run` has one, and `ab` has two.
struct Variant {
  std::string suffix;  ///< For the cases' names.
  Destination destination;
  Typed flags;
};

/// Hears of a campaign's own steps too.
class CampaignObserver : public Observer {
 public:
  /// A repetition is about to begin. The three times are as planned, and count some set-up for each repetition.
  virtual void on_step(std::size_t index, double done_s, double step_s, double total_s) = 0;
  virtual void on_failure(std::size_t index, const Problem& problem) = 0;
};

/// Runs many cases into one document: round after round, each round in a new random order, with a case's variants back
/// to back. Every repetition has its own connection and processes.
class Campaign {
 public:
  /// Throws if a variant's flags do not fit a case. The document gets each case's variants in turn.
  Campaign(const std::vector<SuiteCase>& cases, std::vector<Variant> variants, Document& document);

  [[nodiscard]] double total_seconds() const { return total_s_; }
  /// A case that fails is not tried again, and the others go on. Returns the failure that sets the exit code.
  [[nodiscard]] std::optional<Problem> run(std::uint64_t seed, Store& store, CampaignObserver& observer);

 private:
  struct Entry {
    Plan plan;
    std::size_t variant;
  };

  void run_step(std::size_t index, unsigned round, CampaignObserver& observer);

  std::vector<Variant> variants_;
  Document& document_;
  std::vector<Entry> entries_;
  std::optional<Problem> problem_;
  double total_s_ = 0;
  double done_s_ = 0;
};

}  // namespace fabperf
