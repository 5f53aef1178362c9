#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/json.h"
#include "results/figures.h"
#include "results/spool.h"
#include "results/store.h"

namespace fabperf {

/// The result of one run, as result.schema.json defines it. It can be written at any moment.
class Document {
 public:
  Document(const std::vector<std::string>& command, Json plan, unsigned repetitions, std::size_t directions);

  void add_case(CaseIdentity identity);
  /// For a case whose size only its figures reveal.
  void rename_case(std::size_t index, CaseIdentity identity) { cases_.at(index).identity = std::move(identity); }
  /// Adds to what is known of one machine: 0 is the client, 1 the server.
  void describe_end(std::size_t end, const Json& facts);
  void set_settings(std::size_t index, const Json& settings);
  /// Returns the repetition's figures, or null if nothing was measured.
  Json add_repetition(std::size_t index, const EndMeasurements& ends);
  /// Returns false for a warning that is already there.
  bool add_warning(const Problem& warning);
  /// Until this is called the document says "interrupted", which is the truth if the process is killed.
  void finish(const std::optional<Problem>& error);

  [[nodiscard]] std::size_t case_count() const { return cases_.size(); }
  [[nodiscard]] const CaseIdentity& identity(std::size_t index) const { return cases_.at(index).identity; }
  [[nodiscard]] Json settings(std::size_t index) const;
  [[nodiscard]] Json summary(std::size_t index) const;
  [[nodiscard]] const Json& machine(std::size_t end) const { return machines_.at(end); }

  /// Hands over the text a piece at a time, so that it is never all in memory.
  void write(const Emit& emit) const;
  [[nodiscard]] Author author() const {
    return [this](const Emit& emit) { write(emit); };
  }

 private:
  /// What the summary needs of one direction, or of both together.
  struct Tally {
    std::vector<double> rates;
    std::optional<Spool::Piece> round_trips;
  };

  struct Case {
    explicit Case(CaseIdentity given) : identity(std::move(given)) {}

    CaseIdentity identity;
    std::string settings = "{}";
    std::vector<Spool::Piece> repetitions;
    unsigned complete = 0;
    Tally total;
    std::array<Tally, 2> directions;
  };

  void count(Tally& tally, const Json& figures, const Histogram& round_trips);
  [[nodiscard]] Json summarise(const CaseIdentity& identity, const Tally& tally) const;
  [[nodiscard]] const char* status() const;

  Json tool_;
  Json plan_;
  std::string started_at_;
  unsigned repetitions_;
  std::size_t directions_;
  std::array<Json, 2> machines_{Json::object(), Json::object()};
  std::vector<Problem> warnings_;
  std::optional<Problem> error_;
  std::vector<Case> cases_;
  Spool spool_;
};

}  // namespace fabperf
