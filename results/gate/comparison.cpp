#include "results/gate/comparison.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/json.h"
#include "common/text.h"
#include "results/io/layout.h"

namespace fabperf {
namespace {

constexpr std::array side_names{"old", "new"};

template <class T>
std::optional<T> optional_at(const Json& object, const char* key) {
  return member(object, key).is_null() ? std::nullopt : std::optional(object.at(key).get<T>());
}

Json head_of(const Comparison& comparison) {
  Json differences = Json::array();
  for (const Difference& difference : comparison.differences) {
    differences.push_back({{"name", difference.name},
                           {"where", difference.where},
                           {"old", difference.old_value},
                           {"new", difference.new_value},
                           {"expected", difference.expected},
                           {"blocks", difference.blocks}});
  }
  return {{"schema", comparison_schema},
          {"verdict", verdict_names.at(static_cast<std::size_t>(comparison.verdict()))},
          {"old", comparison.sources[0]},
          {"new", comparison.sources[1]},
          {"margin_percent", comparison.margin_percent},
          {"paired", comparison.paired},
          {"differences", std::move(differences)}};
}

}  // namespace

std::string name_of(Verdict verdict) {
  return verdict == Verdict::not_comparable ? "not comparable" : verdict_names.at(static_cast<std::size_t>(verdict));
}

std::optional<double> ComparedCase::median(std::size_t side) const {
  return values.at(side).empty() ? std::nullopt : std::optional(median_of(values.at(side)));
}

std::string ComparedCase::figure_text(std::size_t side) const {
  const auto value = median(side);
  if (!value) {
    return "-";
  }
  return is_latency ? format_figure(*value / 1e3) + " us" : format_figure(*value) + " Gb/s";
}

std::string ComparedCase::change_text() const {
  return change_percent ? fmt::format("{:+.1f}%", *change_percent) : "-";
}

std::string ComparedCase::interval_text() const {
  return interval_percent ? fmt::format("[{:+.1f}%, {:+.1f}%]", interval_percent->low, interval_percent->high) : "-";
}

std::string Difference::text() const {
  return fmt::format("{} {}: {} -> {}{}{}", where, name, old_value, new_value, expected ? " (expected)" : "",
                     blocks ? " (not expected)" : "");
}

Verdict Comparison::verdict() const {
  return cases.empty() ? Verdict::not_comparable : std::ranges::max_element(cases, {}, &ComparedCase::verdict)->verdict;
}

Exit Comparison::exit() const {
  if (verdict() == Verdict::regressed) {
    return Exit::missed;
  }
  return verdict() <= Verdict::improved ? Exit::ok : Exit::undecided;
}

std::string Comparison::tally() const {
  std::vector<std::string> parts;
  for (std::size_t index = verdict_names.size(); index-- != 0;) {
    const auto verdict = static_cast<Verdict>(index);
    if (const auto count = std::ranges::count(cases, verdict, &ComparedCase::verdict); count != 0) {
      parts.push_back(fmt::format("{} {}", count, name_of(verdict)));
    }
  }
  return parts.empty() ? "no cases" : join(parts);
}

void Comparison::write(const Emit& emit) const {
  emit(left_open(head_of(*this), 0, "cases"));
  for (const ComparedCase& compared : cases) {
    emit(&compared == cases.data() ? "\n    " : ",\n    ");
    emit(lay_out(compared, 2));
  }
  emit("\n  ]\n}\n");
}

void to_json(Json& json, const ComparedCase& compared) {
  const auto& interval = compared.interval_percent;
  json = {{"name", compared.name},
          {"verdict", verdict_names.at(static_cast<std::size_t>(compared.verdict))},
          {"reason", or_null(compared.reason)},
          {"size_bytes", compared.size_bytes},
          {"metric", compared.metric()},
          {"old", or_null(compared.median(0))},
          {"new", or_null(compared.median(1))},
          {"change_percent", or_null(compared.change_percent)},
          {"interval_percent", interval ? Json::array({interval->low, interval->high}) : Json()},
          {"p_value", or_null(compared.p_value)},
          {"p_adjusted", or_null(compared.p_adjusted)},
          {"repetitions_needed", or_null(compared.repetitions_needed)},
          {"old_values", compared.values[0]},
          {"new_values", compared.values[1]}};
}

void from_json(const Json& json, ComparedCase& compared) {
  json.at("name").get_to(compared.name);
  // A verdict that this version does not know is no pass.
  const auto* known = std::ranges::find(verdict_names, json.at("verdict").get<std::string>());
  compared.verdict =
      known == verdict_names.end() ? Verdict::inconclusive : static_cast<Verdict>(known - verdict_names.begin());
  compared.reason = text_at(json, "reason");
  compared.size_bytes = static_cast<std::uint64_t>(std::clamp(number_at(json, "size_bytes"), 0.0, 1e18));
  compared.is_latency = json.at("metric") != "bandwidth_gbps";
  compared.change_percent = optional_at<double>(json, "change_percent");
  if (const auto ends = optional_at<std::array<double, 2>>(json, "interval_percent")) {
    compared.interval_percent = {ends->front(), ends->back()};
  }
  compared.p_value = optional_at<double>(json, "p_value");
  compared.p_adjusted = optional_at<double>(json, "p_adjusted");
  if (const auto needed = optional_at<double>(json, "repetitions_needed")) {
    compared.repetitions_needed = static_cast<std::uint64_t>(std::clamp(*needed, 0.0, 1e18));
  }
  json.at("old_values").get_to(compared.values[0]);
  json.at("new_values").get_to(compared.values[1]);
}

void to_json(Json& json, const Comparison& comparison) {
  json = head_of(comparison);
  json["cases"] = comparison.cases;
}

void from_json(const Json& json, Comparison& comparison) {
  for (std::size_t side = 0; side < side_names.size(); ++side) {
    json.at(side_names.at(side)).get_to(comparison.sources.at(side));
  }
  json.at("margin_percent").get_to(comparison.margin_percent);
  json.at("paired").get_to(comparison.paired);
  for (const Json& entry : json.at("differences")) {
    comparison.differences.push_back({text_at(entry, "name"), text_at(entry, "where"), text_at(entry, "old"),
                                      text_at(entry, "new"), member(entry, "expected") == true,
                                      member(entry, "blocks") == true});
  }
  json.at("cases").get_to(comparison.cases);
}

}  // namespace fabperf
