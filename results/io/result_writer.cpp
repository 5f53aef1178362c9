#include "results/io/result_writer.h"

#include "results/io/layout.h"
#include "results/io/result_json.h"

namespace fabperf {

ResultWriter::ResultWriter(const ResultHead& head, const Emit& emit, const Settings& shared_settings) : emit_(emit) {
  emit_(left_open(head_to_json(head, shared_settings), 0, "cases"));
}

ResultWriter::ResultWriter(const Comparison& comparison, const Emit& emit) : emit_(emit) {
  emit_(left_open(comparison_head_to_json(comparison), 0, "cases"));
}

void ResultWriter::add_case(std::string_view text) {
  emit_(std::exchange(has_cases_, true) ? ",\n    " : "\n    ");
  emit_(text);
}

void ResultWriter::add_case(const Case& entry, std::span<const Spool::Piece> repetitions, const Spool& spool) {
  add_case(left_open(case_to_json(entry), 2, "repetitions"));
  for (const Spool::Piece& repetition : repetitions) {
    emit_(&repetition == repetitions.data() ? "\n        " : ",\n        ");
    emit_(spool.fetch(repetition));
  }
  emit_("\n      ]\n    }");
}

std::string repetition_text(const FullRepetition& repetition) { return lay_out(repetition_to_json(repetition), 4); }

std::string interval_line(const std::string& case_name, const IntervalFigures& interval) {
  Json line = {{"name", case_name}};
  line.update(interval_to_json(interval));
  return to_text(line) + "\n";
}

void write_comparison(const Comparison& comparison, const Emit& emit) {
  ResultWriter writer(comparison, emit);
  for (const ComparedCase& compared : comparison.cases) {
    writer.add_case(lay_out(compared_case_to_json(compared), 2));
  }
  writer.finish();
}

}  // namespace fabperf
