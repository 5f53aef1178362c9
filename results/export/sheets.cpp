#include <fmt/format.h>

#include "common/text.h"
#include "results/export/escape.h"
#include "results/export/export.h"
#include "results/export/tables.h"

namespace fabperf {
namespace {

std::string csv_number(std::optional<double> value) { return value ? fmt::format("{}", *value) : ""; }

void comparison_csv(const Comparison& comparison, const Emit& emit) {
  emit(
      "name,verdict,metric,old,new,change_percent,low_percent,high_percent,p_value,p_adjusted,old_repetitions,new_"
      "repetitions,repetitions_needed,reason\n");
  for (const ComparedCase& compared : comparison.cases) {
    const auto& interval = compared.interval_percent;
    emit(join({csv_text(compared.name), word_for(compared.verdict, verdict_names), compared.metric(),
               csv_number(compared.median(0)), csv_number(compared.median(1)), csv_number(compared.change_percent),
               interval ? csv_number(interval->low) : "", interval ? csv_number(interval->high) : "",
               csv_number(compared.p_value), csv_number(compared.p_adjusted), std::to_string(compared.values[0].size()),
               std::to_string(compared.values[1].size()),
               compared.repetitions_needed ? std::to_string(*compared.repetitions_needed) : "",
               csv_text(compared.reason)},
              ",") +
         "\n");
  }
}

void markdown_row(Cells cells, const Emit& emit) {
  std::ranges::transform(cells, cells.begin(), markdown_text);
  emit("| " + join(cells, " | ") + " |\n");
}

template <class Item, class Note>
void markdown_table(Cells heading, const std::vector<Item>& items, Cells (*cells_of)(const Item&), Note note,
                    const Emit& emit) {
  std::string rule = "|---|";
  for (std::size_t column = 2; column < heading.size(); ++column) {
    rule += "--:|";
  }
  heading.emplace_back("note");
  markdown_row(heading, emit);
  emit(rule + "---|---|\n");
  for (const Item& item : items) {
    Cells cells = cells_of(item);
    cells.push_back(std::invoke(note, item));
    markdown_row(cells, emit);
  }
}

}  // namespace

void export_csv(const Result& result, const Emit& emit) {
  if (result.is_only_comparison()) {
    return comparison_csv(*result.comparison, emit);
  }
  std::string heading = "name,test,op,size_bytes,status,repetitions,bandwidth_gbps,messages_per_s";
  for (const char* key : statistic_keys) {
    heading += fmt::format(",latency_{}_ns", key);
  }
  emit(heading + ",transport,client,server,started_at,note\n");
  for (const Case& entry : result.cases) {
    std::string row = fmt::format("{},{},{},{},{},{},", csv_text(entry.name), word_for(entry.test, test_kind_names),
                                  csv_text(entry.op), entry.size_bytes, word_for(entry.status, status_names),
                                  entry.repetitions.size());
    row += entry.summary ? fmt::format("{},{}", entry.summary->gbps, entry.summary->messages_per_s) : ",";
    for (const Statistic statistic : all_statistics) {
      const double nanoseconds = entry.summary ? entry.summary->latency[statistic] : 0;
      row += nanoseconds == 0 ? "," : fmt::format(",{}", nanoseconds);
    }
    for (const std::string& text : {entry.settings->transport, result.machine(entry, 0).hostname,
                                    result.machine(entry, 1).hostname, result.started_at, entry.failure_reason()}) {
      row += "," + csv_text(text);
    }
    emit(row + "\n");
  }
}

void export_markdown(const Result& result, const Emit& emit) {
  if (const auto& comparison = result.comparison) {
    emit(fmt::format("**{}**\n\n", markdown_text(verdict_line(*comparison))));
    markdown_table(comparison_heading(), comparison->cases, comparison_cells, &ComparedCase::reason, emit);
    emit(comparison->differences.empty() ? "" : "\n");
    for (const Difference& difference : comparison->differences) {
      emit(fmt::format("- {}\n", markdown_text(difference.text())));
    }
  }
  if (!result.is_only_comparison()) {
    emit(fmt::format("{}**{}**\n\n", result.comparison ? "\n" : "", markdown_text(outcome_line(result))));
    markdown_table(result_heading(), result.cases, result_cells, &Case::failure_reason, emit);
    emit(result.warnings.empty() ? "" : "\n");
    for (const Problem& warning : result.warnings) {
      emit(fmt::format("- warning: {}\n", markdown_text(warning.message)));
    }
  }
}

}  // namespace fabperf
