#include <fmt/format.h>

#include "common/text.h"
#include "results/export/export.h"
#include "results/io/escape.h"
#include "results/tables.h"

namespace fabperf {
namespace {

std::string csv_number(std::optional<double> value) { return value ? fmt::format("{}", *value) : ""; }

void comparison_csv(const Comparison& comparison, const Emit& emit) {
  emit(
      "name,verdict,metric,old,new,change_percent,low_percent,high_percent,p_value,p_adjusted,old_repetitions,new_"
      "repetitions,repetitions_needed,reason\n");
  for (const ComparedCase& compared : comparison.cases) {
    const auto& interval = compared.interval_percent;
    emit(join({csv_text(compared.name), verdict_names.at(static_cast<std::size_t>(compared.verdict)), compared.metric(),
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

template <class Item, class CounterSnapshot>
void markdown_table(Cells heading, const std::vector<Item>& items, Cells (*cells_of)(const Item&), CounterSnapshot note,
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

void export_csv(const Reading& reading, const Emit& emit) {
  if (reading.is_only_comparison()) {
    return comparison_csv(*reading.comparison, emit);
  }
  std::string heading = "name,test,op,size_bytes,status,repetitions,bandwidth_gbps,messages_per_s";
  for (const char* key : latency_keys) {
    heading += fmt::format(",latency_{}_ns", key);
  }
  emit(heading + ",transport,client,server,started_at,note\n");
  const Stored& result = reading.result;
  for (const StoredCase& entry : result.cases) {
    std::string row = fmt::format("{},{},{},{},{},{},", csv_text(entry.name), entry.test(), csv_text(entry.op),
                                  entry.size_bytes, csv_text(entry.status), entry.repetitions.size());
    row += entry.summary ? fmt::format("{},{}", entry.summary->gbps, entry.summary->messages_per_s) : ",";
    for (const double nanoseconds : entry.summary.value_or(Figures{}).latency_ns) {
      row += nanoseconds == 0 ? "," : fmt::format(",{}", nanoseconds);
    }
    for (const std::string& text :
         {text_at(*entry.settings, "transport"), text_at(result.machine(entry, 0), "hostname"),
          text_at(result.machine(entry, 1), "hostname"), text_at(result.head, "started_at"), entry.complaint()}) {
      row += "," + csv_text(text);
    }
    emit(row + "\n");
  }
}

void export_markdown(const Reading& reading, const Emit& emit) {
  if (const auto& comparison = reading.comparison) {
    emit(fmt::format("**{}**\n\n", markdown_text(verdict_line(*comparison))));
    markdown_table(comparison_heading(), comparison->cases, comparison_cells, &ComparedCase::reason, emit);
    emit(comparison->differences.empty() ? "" : "\n");
    for (const Difference& difference : comparison->differences) {
      emit(fmt::format("- {}\n", markdown_text(difference.text())));
    }
  }
  if (!reading.is_only_comparison()) {
    const Stored& result = reading.result;
    emit(fmt::format("{}**{}**\n\n", reading.comparison ? "\n" : "", markdown_text(outcome_line(result))));
    markdown_table(result_heading(), result.cases, result_cells, &StoredCase::complaint, emit);
    const Json& warnings = member(result.head, "warnings");
    emit(warnings.empty() ? "" : "\n");
    for (const Json& warning : warnings) {
      emit(fmt::format("- warning: {}\n", markdown_text(text_at(warning, "message"))));
    }
  }
}

}  // namespace fabperf
