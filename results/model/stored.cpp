#include "results/model/stored.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "results/model/figures.h"

namespace fabperf {
namespace {

constexpr std::size_t cases_with_series = 64;

/// Far beyond anything measurable, and small enough that nothing derived from it overflows.
double amount_of(const Json& value) {
  const auto amount = value.get<double>();
  if (amount < 0 || amount > 1e30 || (amount != 0 && amount < 1e-30)) {
    throw usage_error(fmt::format("{} is not a possible figure", amount), "");
  }
  return amount;
}

double amount_or_zero(const Json& object, const char* key) {
  return member(object, key).is_null() ? 0 : amount_of(object.at(key));
}

Figures read_figures(const Json& source) {
  Figures figures{amount_of(source.at("bandwidth_gbps")), amount_of(source.at("messages_per_s")), {}};
  const Json& latency = member(source, "latency_ns");
  for (std::size_t index = 0; latency.is_object() && index < latency_keys.size(); ++index) {
    figures.latency_ns.at(index) = amount_or_zero(latency, latency_keys.at(index));
  }
  return figures;
}

const Json& list_under(const Json& object, const char* key) {
  const Json& list = member(object, key);
  if (!list.is_array() && !list.is_null()) {
    throw usage_error(fmt::format("'{}' is not a list", key), "");
  }
  return list;
}

void read_repetitions(StoredCase& stored, const Json& entry, bool wants_series) {
  for (const Json& repetition : list_under(entry, "repetitions")) {
    if (repetition.value("complete", true)) {
      const Json& cpu = member(member(repetition, "cpu"), "client");
      StoredRepetition& kept = stored.repetitions.emplace_back();
      kept.messages = amount_or_zero(repetition, "messages");
      kept.elapsed_s = amount_or_zero(repetition, "elapsed_s");
      kept.cpu_s = amount_or_zero(cpu, "user_s") + amount_or_zero(cpu, "system_s");
      if (repetition.contains("bandwidth_gbps")) {
        kept.figures = read_figures(repetition);
      } else if (kept.elapsed_s != 0) {
        // The format asks only for the counts.
        kept.figures = {
            amount_or_zero(repetition, "bytes") * 8 / 1e9 / kept.elapsed_s, kept.messages / kept.elapsed_s, {}};
      }
    }
    if (wants_series && stored.series.empty()) {
      for (const Json& interval : list_under(repetition, "intervals")) {
        stored.series.push_back({amount_or_zero(interval, "start_s") + amount_or_zero(interval, "elapsed_s"),
                                 stored.is_latency ? amount_or_zero(member(interval, "latency_ns"), "mean")
                                                   : amount_or_zero(interval, "bandwidth_gbps")});
      }
    }
  }
}

}  // namespace

double Figures::latency(std::string_view key) const {
  return latency_ns.at(static_cast<std::size_t>(std::ranges::find(latency_keys, key) - latency_keys.begin()));
}

std::string StoredCase::complaint() const {
  if (!ok()) {
    return fmt::format("{}{}{}", status == "ok" ? "not measured" : status, error.empty() ? "" : ": ", error);
  }
  return join(missed_marks, "; ");
}

double StoredCase::headline(const Figures& figures) const {
  return is_latency ? figures.latency(figures.latency("p50") != 0 ? "p50" : "mean") : figures.gbps;
}

std::array<double, 2> StoredCase::spread() const {
  const double middle = summary ? headline(*summary) : 0;
  std::array range{middle, middle};
  for (const StoredRepetition& repetition : repetitions) {
    range = {std::min(range[0], headline(repetition.figures)), std::max(range[1], headline(repetition.figures))};
  }
  return range;
}

void Stored::add_case(const Json& entry) {
  StoredCase stored;
  entry.at("name").get_to(stored.name);
  entry.at("op").get_to(stored.op);
  entry.at("status").get_to(stored.status);
  stored.size_bytes = static_cast<std::uint64_t>(std::min(amount_of(entry.at("size_bytes")), 1e18));
  stored.is_latency = entry.at("test").get<std::string>() != "bw";
  stored.is_setup = entry.at("test") == "setup";
  stored.error = text_at(member(entry, "error"), "message");
  if (member(entry, "client").is_number_unsigned()) {
    stored.ends = {entry.at("client").get<std::uint32_t>(), entry.at("server").get<std::uint32_t>()};
  }
  const Json& settings = member(entry, "settings");
  if (!cases.empty() && *cases.back().settings == settings) {
    stored.settings = cases.back().settings;
  } else {
    std::shared_ptr<Json>& known = distinct_settings[to_text(settings)];
    stored.settings = known = known ? known : std::make_shared<Json>(settings);
  }
  if (const Json& summary = member(entry, "summary"); !summary.is_null()) {
    stored.summary = read_figures(summary);
    if (summary.contains("load")) {
      stored.load_gbps = amount_or_zero(summary.at("load"), "bandwidth_gbps");
    }
  }
  read_repetitions(stored, entry, cases.size() < cases_with_series);
  for (const Json& mark : list_under(entry, "marks")) {
    if (!mark.at("met").get<bool>()) {
      stored.missed_marks.push_back(fmt::format("{}: {}", text_at(mark, "mark"), text_at(mark, "message")));
    }
  }
  cases.push_back(std::move(stored));
}

void Stored::share_settings() {
  const Json& shared = member(head, "shared_settings");
  for (const auto& [text, own] : distinct_settings) {
    if (shared.is_object() && own->is_object() && !own->empty()) {
      Json all = shared;
      all.update(*own);
      *own = std::move(all);
    }
  }
}

const Json& Stored::machine(const StoredCase& entry, std::size_t end) const {
  const Json& table = member(head, "machines");
  return entry.ends && table.is_array() && entry.ends->at(end) < table.size() ? table.at(entry.ends->at(end))
                                                                              : member(head, end_names.at(end));
}

}  // namespace fabperf
