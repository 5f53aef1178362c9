#include "results/io/document.h"

#include <fmt/chrono.h>

#include <algorithm>

#include "common/host.h"
#include "common/text.h"
#include "results/gate/statistics.h"
#include "results/io/layout.h"
#include "results/model/warnings.h"

namespace fabperf {
namespace {

const char* status_after(const std::optional<Problem>& error) {
  if (!error) {
    return "ok";
  }
  return error->code == "interrupted" ? "interrupted" : "failed";
}

}  // namespace

Document::Document(const std::vector<std::string>& command, Json plan)
    : tool_({{"version", own_version()}, {"command", command}}),
      plan_(std::move(plan)),
      started_at_(timestamp_now()),
      error_(Problem{Exit::interrupted, "interrupted", "the run had not ended when this was written", "", "client"}) {}

std::string timestamp_now() { return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr))); }

void Document::add_case(CaseIdentity identity, unsigned repetitions, std::size_t directions, Marks marks) {
  cases_.push_back({std::move(identity), repetitions, directions, std::move(marks)});
}

void Document::hand_ends_to(std::size_t index) {
  // Ends that never got as far as a case are only half described.
  if (Case& entry = cases_.at(index); !entry.ends && entry.settings != "{}") {
    entry.ends = {table_.index_of(machines_[0]), table_.index_of(machines_[1])};
    first_ends_ = first_ends_ ? first_ends_ : entry.ends;
  }
  if (first_ends_) {
    machines_ = {Json::object(), Json::object()};
  }
}

void Document::describe_end(std::size_t end, const Json& facts) { machines_.at(end).update(facts); }

void Document::set_settings(std::size_t index, const Json& settings) { cases_.at(index).settings = to_text(settings); }

Json Document::settings(std::size_t index) const { return Json::parse(cases_.at(index).settings); }

void Document::count(Tally& tally, const Json& figures, const Histogram& round_trips) {
  const auto take = [&](const std::string& path, const Json& source) {
    for (const char* key : {"bandwidth_gbps", "messages_per_s"}) {
      auto known = std::ranges::find(tally.rates, path + key, [](const auto& entry) { return entry.first; });
      known = known == tally.rates.end() ? tally.rates.insert(known, {path + key, {}}) : known;
      known->second.push_back(number_at(source, key));
    }
  };
  take("/", figures);
  for (std::size_t part = 0; part < member(figures, "mix").size(); ++part) {
    take(fmt::format("/mix/{}/", part), figures.at("mix").at(part));
  }
  if (figures.contains("load")) {
    take("/load/", figures.at("load"));
  }
  if (const Json& loss = member(figures, "loss"); !loss.is_null()) {
    tally.loss = {tally.loss[0] + loss.at("sent").get<std::uint64_t>(),
                  tally.loss[1] + loss.at("lost").get<std::uint64_t>()};
  }
  if (round_trips.count() != 0) {
    Histogram merged = tally.round_trips ? Json::parse(spool_.fetch(*tally.round_trips)).get<Histogram>() : Histogram();
    merged.merge(round_trips);
    tally.round_trips = spool_.keep(to_text(merged));
  }
}

Json Document::add_repetition(std::size_t index, const EndMeasurements& ends, const Json& extra) {
  Case& entry = cases_.at(index);
  Json figures = repetition_figures(entry.identity, ends, entry.direction_count);
  if (figures.is_null()) {
    return figures;
  }
  figures.update(extra);
  entry.repetitions.push_back(spool_.keep(lay_out(figures, 4)));
  for (const char* end : end_names) {
    if (const auto risen = risen_error_counters(figures.at("counters").at(end));
        !risen.empty() && entry.risen_errors.empty()) {
      entry.risen_errors = fmt::format("{} at the {}", join(risen), end);
    }
  }
  const bool complete = figures.at("complete").get<bool>();
  // A repetition that was cut short speaks for the case only when there is no other.
  if (complete || entry.complete == 0) {
    Histogram both;
    std::size_t direction = 0;
    for (std::size_t end = 0; end < ends.size(); ++end) {
      if (ends.at(end) && ends.at(end)->flow) {
        both.merge(ends.at(end)->flow->round_trips);
        if (entry.direction_count > 1) {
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
  Json figures;
  for (const auto& [path, values] : tally.rates) {
    figures[Json::json_pointer(path)] = median_of(values);
  }
  for (std::size_t part = 0; part < member(figures, "mix").size(); ++part) {
    figures["mix"][part].update(
        {{"op", identity.parts.at(part).first}, {"size_bytes", identity.parts.at(part).second}});
  }
  if (tally.loss[0] != 0) {
    figures["loss"] = loss_figures(tally.loss[0], tally.loss[1]);
  }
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

const Json& Document::end_of(const Case& entry, std::size_t end) const {
  return entry.ends ? table_.all().at(entry.ends->at(end)) : machines_.at(end);
}

Json Document::head() const {
  Json head = {{"schema", result_schema},
               {"status", status_after(error_)},
               {"error", error_ ? describe(*error_) : Json(nullptr)},
               {"started_at", started_at_},
               {"tool", tool_},
               {"plan", plan_}};
  for (std::size_t end = 0; end < end_names.size(); ++end) {
    head[end_names.at(end)] = first_ends_ ? table_.all().at(first_ends_->at(end)) : machines_.at(end);
  }
  if (std::ranges::any_of(cases_, [&](const Case& entry) { return entry.ends && entry.ends != first_ends_; })) {
    head["machines"] = table_.all();
  }
  head["warnings"] = Json::array();
  for (const Problem& warning : warnings_) {
    head["warnings"].push_back(describe(warning));
  }
  head.update(attachments_);
  return head;
}

Json Document::outline(std::size_t index) const {
  const Case& entry = cases_.at(index);
  const bool whole = entry.complete == entry.planned && !entry.error;
  Json outline = {{"name", entry.identity.name},
                  {"test", entry.identity.test},
                  {"op", entry.identity.op},
                  {"size_bytes", entry.identity.size_bytes},
                  {"status", whole ? "ok" : status_after(entry.error ? entry.error : error_)}};
  if (entry.error) {
    outline["error"] = describe(*entry.error);
  }
  for (std::size_t end = 0; entry.ends && entry.ends != first_ends_ && end < end_names.size(); ++end) {
    outline[end_names.at(end)] = entry.ends->at(end);
  }
  const Json in_effect = outline["settings"] = settings(index);
  const Json figures = outline["summary"] = summary(index);
  if (Json marks =
          judge(entry.marks,
                {in_effect, whole ? figures : Json(), {&end_of(entry, 0), &end_of(entry, 1)}, entry.risen_errors});
      !marks.empty()) {
    outline["marks"] = std::move(marks);
  }
  return outline;
}

Json Document::whole_case(std::size_t index) const {
  Json whole = outline(index);
  Json& repetitions = whole["repetitions"] = Json::array();
  for (const Spool::Piece& repetition : cases_.at(index).repetitions) {
    repetitions.push_back(Json::parse(spool_.fetch(repetition)));
  }
  return whole;
}

void Document::write(const Emit& emit) const {
  emit(left_open(head(), 0, "cases"));
  for (std::size_t index = 0; index < cases_.size(); ++index) {
    const Case& entry = cases_[index];
    emit(index == 0 ? "\n    " : ",\n    ");
    emit(left_open(outline(index), 2, "repetitions"));
    for (const Spool::Piece& repetition : entry.repetitions) {
      emit(&repetition == entry.repetitions.data() ? "\n        " : ",\n        ");
      emit(spool_.fetch(repetition));
    }
    emit("\n      ]\n    }");
  }
  emit("\n  ]\n}\n");
}

}  // namespace fabperf
