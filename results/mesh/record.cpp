#include "results/mesh/record.h"

#include <algorithm>

#include "results/model/warnings.h"

namespace fabperf::mesh {
namespace {

Json brief_repetition(const Json& whole) {
  Json brief = Json::object();
  for (const char* key : {"messages", "bytes", "elapsed_s", "bandwidth_gbps", "messages_per_s", "latency_ns", "loss"}) {
    if (whole.contains(key)) {
      brief[key] = whole.at(key);
    }
  }
  if (member(whole, "complete") == false) {
    brief["complete"] = false;
  }
  if (Json risen = risen_errors_of(whole); !risen.is_null()) {
    brief["counters"] = std::move(risen);
  }
  return brief;
}

}  // namespace

Json risen_errors_of(const Json& repetition) {
  Json risen;
  for (const auto& end : member(repetition, "counters").items()) {
    for (const auto& counter : end.value().items()) {
      if (!risen_error_counters({{counter.key(), counter.value()}}).empty()) {
        risen[end.key()][counter.key()] = counter.value();
      }
    }
  }
  return risen;
}

Record record_of(const Json& entry) {
  Record record{"", to_text(entry.at("settings"))};
  const Json& summary = entry.at("summary");
  const Json& latency = member(summary, "latency_ns");
  record.value = latency.is_null() ? number_at(summary, "bandwidth_gbps")
                                   : number_at(latency, latency.at("p50").is_null() ? "mean" : "p50");
  record.messages_per_s = number_at(summary, "messages_per_s");
  record.body = R"("status":)" + to_text(entry.at("status")) + R"(,"summary":)" + to_text(summary);
  if (const Json& marks = member(entry, "marks"); !marks.is_null()) {
    record.body += R"(,"marks":)" + to_text(marks);
    const auto missed =
        std::find_if(marks.begin(), marks.end(), [](const Json& mark) { return mark.at("met") == false; });
    record.missed_mark =
        missed == marks.end() ? "" : "--" + text_at(*missed, "mark") + ": " + text_at(*missed, "message");
  }
  record.body += R"(,"repetitions":[)";
  for (const Json& repetition : entry.at("repetitions")) {
    record.body += (record.body.ends_with('[') ? "" : ",") + to_text(brief_repetition(repetition));
  }
  record.body += ']';
  return record;
}

Record unmeasured_record() { return {R"("status":"failed","summary":null,"repetitions":[])", "{}"}; }

Json RecordCodec::encode(const Record& record) {
  const auto known = std::ranges::find(known_settings_, record.settings);
  const bool is_new = known == known_settings_.end();
  Json settings = is_new ? Json(record.settings) : Json(known - known_settings_.begin());
  if (is_new) {
    known_settings_.push_back(record.settings);
  }
  return Json::array({record.body, std::move(settings), record.value, record.messages_per_s, record.missed_mark});
}

Record RecordCodec::decode(const Json& json) {
  const Json& settings = json.at(1);
  return {json.at(0).get<std::string>(),
          settings.is_string() ? known_settings_.emplace_back(settings.get<std::string>())
                               : known_settings_.at(settings.get<std::size_t>()),
          json.at(2).get<double>(), json.at(3).get<double>(), json.at(4).get<std::string>()};
}

}  // namespace fabperf::mesh
