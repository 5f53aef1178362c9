#include "results/document.h"

#include <fmt/chrono.h>

#include <algorithm>

#include "common/host.h"
#include "results/layout.h"

namespace fabperf {
namespace {

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// An object's text without its closing brace, ready for one more member.
std::string left_open(const Json& object, std::size_t depth, std::string_view next_key) {
  std::string text = lay_out(object, depth);
  text.resize(text.rfind('\n'));
  return fmt::format("{},\n{:{}}\"{}\": [", text, "", 2 * depth + 2, next_key);
}

}  // namespace

Document::Document(const std::vector<std::string>& command, Json plan, unsigned repetitions, std::size_t directions)
    : tool_({{"version", own_version()}, {"command", command}}),
      plan_(std::move(plan)),
      started_at_(fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr)))),
      repetitions_(repetitions),
      directions_(directions),
      error_(Problem{Exit::interrupted, "interrupted", "the run had not ended when this was written", "", "client"}) {}

void Document::add_case(CaseIdentity identity) { cases_.emplace_back(std::move(identity)); }

void Document::describe_end(std::size_t end, const Json& facts) { machines_.at(end).update(facts); }

void Document::set_settings(std::size_t index, const Json& settings) { cases_.at(index).settings = to_text(settings); }

Json Document::settings(std::size_t index) const { return Json::parse(cases_.at(index).settings); }

void Document::count(Tally& tally, const Json& figures, const Histogram& round_trips) {
  tally.rates.push_back(figures.at("messages_per_s").get<double>());
  if (round_trips.count() != 0) {
    Histogram merged = tally.round_trips ? Json::parse(spool_.fetch(*tally.round_trips)).get<Histogram>() : Histogram();
    merged.merge(round_trips);
    tally.round_trips = spool_.keep(to_text(merged));
  }
}

Json Document::add_repetition(std::size_t index, const EndMeasurements& ends) {
  Case& entry = cases_.at(index);
  Json figures = repetition_figures(entry.identity, ends, directions_);
  if (figures.is_null()) {
    return figures;
  }
  entry.repetitions.push_back(spool_.keep(lay_out(figures, 4)));
  const bool complete = figures.at("complete").get<bool>();
  // A repetition that was cut short speaks for the case only when there is no other.
  if (complete || entry.complete == 0) {
    Histogram both;
    std::size_t direction = 0;
    for (std::size_t end = 0; end < ends.size(); ++end) {
      if (ends.at(end) && ends.at(end)->flow) {
        both.merge(ends.at(end)->flow->round_trips);
        if (directions_ > 1) {
          count(entry.directions.at(end), figures.at("directions").at(direction++), ends.at(end)->flow->round_trips);
        }
      }
    }
    count(entry.total, figures, both);
  }
  entry.complete += complete ? 1 : 0;
  return figures;
}

bool Document::add_warning(const Problem& warning) {
  const bool is_new = std::ranges::none_of(
      warnings_, [&](const Problem& known) { return known.code == warning.code && known.side == warning.side; });
  if (is_new) {
    warnings_.push_back(warning);
  }
  return is_new;
}

void Document::finish(const std::optional<Problem>& error) { error_ = error; }

Json Document::summarise(const CaseIdentity& identity, const Tally& tally) const {
  Json figures = rate_figures(identity, median_of(tally.rates));
  if (identity.latency != LatencyKind::none) {
    figures["latency_ns"] = nullptr;
    if (tally.round_trips) {
      figures["latency_ns"] = latency_figures(identity, Json::parse(spool_.fetch(*tally.round_trips)).get<Histogram>());
    }
  }
  return figures;
}

Json Document::summary(std::size_t index) const {
  const Case& entry = cases_.at(index);
  if (entry.total.rates.empty()) {
    return nullptr;
  }
  Json figures = summarise(entry.identity, entry.total);
  for (std::size_t end = 0; end < entry.directions.size(); ++end) {
    if (!entry.directions.at(end).rates.empty()) {
      figures["directions"].push_back({{"initiator", end_names.at(end)}});
      figures["directions"].back().update(summarise(entry.identity, entry.directions.at(end)));
    }
  }
  return figures;
}

const char* Document::status() const {
  if (!error_) {
    return "ok";
  }
  return error_->code == "interrupted" ? "interrupted" : "failed";
}

void Document::write(const Emit& emit) const {
  Json warnings = Json::array();
  for (const Problem& warning : warnings_) {
    warnings.push_back(describe(warning));
  }
  emit(left_open({{"schema", "fabperf.result/1"},
                  {"status", status()},
                  {"error", error_ ? describe(*error_) : Json(nullptr)},
                  {"started_at", started_at_},
                  {"tool", tool_},
                  {"plan", plan_},
                  {"client", machines_[0]},
                  {"server", machines_[1]},
                  {"warnings", std::move(warnings)}},
                 0, "cases"));
  for (std::size_t index = 0; index < cases_.size(); ++index) {
    const Case& entry = cases_[index];
    emit(index == 0 ? "\n    " : ",\n    ");
    emit(left_open({{"name", entry.identity.name},
                    {"test", entry.identity.test},
                    {"op", entry.identity.op},
                    {"size_bytes", entry.identity.size_bytes},
                    {"status", entry.complete == repetitions_ ? "ok" : status()},
                    {"settings", settings(index)},
                    {"summary", summary(index)}},
                   2, "repetitions"));
    for (const Spool::Piece& repetition : entry.repetitions) {
      emit(&repetition == entry.repetitions.data() ? "\n        " : ",\n        ");
      emit(spool_.fetch(repetition));
    }
    emit("\n      ]\n    }");
  }
  emit("\n  ]\n}\n");
}

}  // namespace fabperf
