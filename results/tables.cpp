#include "results/tables.h"

#include <fmt/format.h>

#include <map>

#include "common/text.h"
#include "common/units.h"

namespace fabperf {
namespace {

std::string outcome_of(const StoredCase& entry) {
  return entry.ok() && !entry.missed_marks.empty() ? "missed a mark" : entry.status;
}

}  // namespace

Cells result_heading() { return {"case", "Gb/s", "Mmsg/s", "p50 us", "p99 us", "max us", "runs", "status"}; }

Cells result_cells(const StoredCase& entry) {
  const Figures figures = entry.summary.value_or(Figures{});
  const auto cell = [](double value) { return value == 0 ? "-" : format_figure(value); };
  return {entry.name,
          cell(entry.is_latency ? 0 : figures.gbps),
          cell(figures.messages_per_s / 1e6),
          cell(figures.latency("p50") / 1e3),
          cell(figures.latency("p99") / 1e3),
          cell(figures.latency("max") / 1e3),
          std::to_string(entry.repetitions.size()),
          outcome_of(entry)};
}

Cells comparison_heading() { return {"case", "old", "new", "change", "95% interval", "runs", "verdict"}; }

Cells comparison_cells(const ComparedCase& compared) {
  return {compared.name,
          compared.figure_text(0),
          compared.figure_text(1),
          compared.change_text(),
          compared.interval_text(),
          fmt::format("{}/{}", compared.values[0].size(), compared.values[1].size()),
          name_of(compared.verdict)};
}

std::string verdict_line(const Comparison& comparison) {
  return fmt::format("{} (margin {:g}%): {}", name_of(comparison.verdict()), comparison.margin_percent,
                     comparison.tally());
}

std::string outcome_line(const Stored& result) {
  std::map<std::string, std::size_t, std::greater<>> counts;
  for (const StoredCase& entry : result.cases) {
    ++counts[outcome_of(entry)];
  }
  std::string line = counted(result.cases.size(), "case");
  for (const auto& [outcome, count] : counts) {
    line += fmt::format("{} {} {}", outcome == counts.begin()->first ? ":" : ",", count, outcome);
  }
  return line;
}

}  // namespace fabperf
