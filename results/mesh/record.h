#pragma once

#include "results/io/document.h"
#include "results/mesh/survey.h"

namespace fabperf::mesh {

/// One case of one pair, as its rank hands it in. The texts are JSON, ready to be written, so that the rank that
/// gathers a million of them has none to take apart.
struct Record {
  std::string body;      ///< Members without their braces: status, summary, marks, repetitions.
  std::string settings;  ///< An object.
  double value = 0;      ///< As in a Trial.
  double messages_per_s = 0;
  std::string missed_mark;  ///< The first, with its figures.
};

/// Of a whole case. Histograms, series, CPU times and all counters but those of errors are left out.
[[nodiscard]] Record record_of(const Json& entry);
/// A repetition's `counters` with only those of errors; null if none rose.
[[nodiscard]] Json risen_errors_of(const Json& repetition);
/// For a case that never started.
[[nodiscard]] Record unmeasured_record();

/// One end of one rank's stream of records. Settings are half of a record and seldom change, so each travels once.
class RecordCodec {
 public:
  [[nodiscard]] Json encode(const Record& record);
  [[nodiscard]] Record decode(const Json& json);

 private:
  std::vector<std::string> known_settings_;
};

}  // namespace fabperf::mesh
