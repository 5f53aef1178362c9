#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/json.h"
#include "results/io/spool.h"
#include "results/io/store.h"
#include "results/model/figures.h"
#include "results/model/machine_table.h"
#include "results/model/marks.h"

namespace fabperf {

/// As `started_at` has it.
[[nodiscard]] std::string timestamp_now();

/// The result of one run, as result.schema.json defines it. It can be written at any moment.
class Document {
 public:
  Document(const std::vector<std::string>& command, Json plan);

  /// `directions` is 2 when both ends initiate.
  void add_case(CaseIdentity identity, unsigned repetitions, std::size_t directions, Marks marks = {});
  /// For a case whose size only its figures reveal.
  void rename_case(std::size_t index, CaseIdentity identity) { cases_.at(index).identity = std::move(identity); }
  /// Adds to what is known of one machine: 0 is the client, 1 the server.
  void describe_end(std::size_t end, const Json& facts);
  /// For a run whose cases have connections of their own: gives a case the ends that have been described, unless it has
  /// some, and forgets them.
  void hand_ends_to(std::size_t index);
  void fail_case(std::size_t index, const Problem& problem) { cases_.at(index).error = problem; }
  /// Adds a key at the top level.
  void attach(const std::string& key, Json value) { attachments_[key] = std::move(value); }
  void set_settings(std::size_t index, const Json& settings);
  /// Returns the repetition's figures, or null if nothing was measured.
  /// `extra` is an object of further keys for it.
  Json add_repetition(std::size_t index, const EndMeasurements& ends, const Json& extra = Json::object());
  /// Returns false for a warning that is already there.
  bool add_warning(const Problem& warning);
  /// Until this is called the document says "interrupted", which is the truth if the process is killed.
  void finish(const std::optional<Problem>& error);

  [[nodiscard]] std::size_t case_count() const { return cases_.size(); }
  [[nodiscard]] const CaseIdentity& identity(std::size_t index) const { return cases_.at(index).identity; }
  [[nodiscard]] Json settings(std::size_t index) const;
  [[nodiscard]] Json summary(std::size_t index) const;
  [[nodiscard]] const Json& machine(std::size_t end) const { return machines_.at(end); }

  [[nodiscard]] bool has_failed(std::size_t index) const { return cases_.at(index).error.has_value(); }

  /// The document without its cases.
  [[nodiscard]] Json head() const;
  /// A case without its repetitions.
  [[nodiscard]] Json outline(std::size_t index) const;
  [[nodiscard]] Json whole_case(std::size_t index) const;

  /// Hands over the text a piece at a time, so that it is never all in memory.
  void write(const Emit& emit) const;
  [[nodiscard]] Author author() const {
    return [this](const Emit& emit) { write(emit); };
  }

 private:
  /// What the summary needs of one direction, or of both together.
  struct Tally {
    /// By their paths in a repetition: "/messages_per_s", "/mix/0/bandwidth_gbps".
    std::vector<std::pair<std::string, std::vector<double>>> rates;
    std::array<std::uint64_t, 2> loss{};  ///< Sent, and lost.
    std::optional<Spool::Piece> round_trips;
  };

  struct Case {
    CaseIdentity identity;
    unsigned planned = 1;
    std::size_t direction_count = 1;
    Marks marks;
    std::optional<Problem> error;
    std::optional<std::array<std::size_t, 2>> ends;
    std::string risen_errors;  ///< From the first repetition that had any.
    std::string settings = "{}";
    std::vector<Spool::Piece> repetitions;
    unsigned complete = 0;
    Tally total;
    std::array<Tally, 2> directions;
  };

  void count(Tally& tally, const Json& figures, const Histogram& round_trips);
  [[nodiscard]] Json summarise(const CaseIdentity& identity, const Tally& tally) const;
  [[nodiscard]] const Json& end_of(const Case& entry, std::size_t end) const;

  Json tool_;
  Json plan_;
  std::string started_at_;
  Json attachments_ = Json::object();
  MachineTable table_;
  std::optional<std::array<std::size_t, 2>> first_ends_;
  std::array<Json, 2> machines_{Json::object(), Json::object()};
  std::vector<Problem> warnings_;
  std::optional<Problem> error_;
  std::vector<Case> cases_;
  Spool spool_;
};

}  // namespace fabperf
