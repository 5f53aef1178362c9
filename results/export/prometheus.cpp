#include <fmt/format.h>

#include <ctime>
#include <utility>

#include "results/export/escape.h"
#include "results/export/export.h"

namespace fabperf {
namespace {

/// One Prometheus gauge. Its HELP and TYPE lines are written with its first sample, so that none is empty.
class PrometheusMetric {
 public:
  PrometheusMetric(const char* name, const char* help, const Emit& emit) : name_(name), help_(help), emit_(emit) {}

  void set(const std::string& labels, double value) {
    if (!std::exchange(begun_, true)) {
      emit_(fmt::format("# HELP fabperf_{0} {1}\n# TYPE fabperf_{0} gauge\n", name_, help_));
    }
    emit_(fmt::format("fabperf_{}{} {}\n", name_, labels.empty() ? "" : "{" + labels + "}", value));
  }

 private:
  const char* name_;
  const char* help_;
  const Emit& emit_;
  bool begun_ = false;
};

std::string case_label(const std::string& name) { return fmt::format("case=\"{}\"", label_text(name)); }

std::string labels_of(const Result& result, const Case& entry) {
  return fmt::format(R"({},op="{}",size="{}",device="{}")", case_label(entry.name), label_text(entry.op),
                     entry.size_bytes, label_text(result.machine(entry, 0).device));
}

void write_gauges(const Result& result, const Emit& emit) {
  PrometheusMetric("run_success", "1 if the run ended without an error.", emit)
      .set("", result.status == Status::ok ? 1 : 0);
  // A timestamp on a sample would make node_exporter skip the file.
  if (std::tm started{}; strptime(result.started_at.c_str(), "%Y-%m-%dT%H:%M:%SZ", &started) != nullptr) {
    PrometheusMetric("run_start_timestamp_seconds", "When the run began.", emit)
        .set("", static_cast<double>(timegm(&started)));
  }
  PrometheusMetric passed("case_success", "1 if the case ran to its end and met its pass marks.", emit);
  for (const Case& entry : result.cases) {
    passed.set(case_label(entry.name), entry.passed() ? 1 : 0);
  }
  PrometheusMetric bandwidth("bandwidth_bytes_per_second", "Payload that arrived.", emit);
  PrometheusMetric rate("messages_per_second", "Messages that arrived.", emit);
  PrometheusMetric latency("latency_seconds", "Latency, by statistic.", emit);
  for (const Case* entry : result.measured_cases(false)) {
    bandwidth.set(labels_of(result, *entry), entry->summary->gbps * 1e9 / 8);
  }
  for (const Case* entry : result.measured_cases(false)) {
    rate.set(labels_of(result, *entry), entry->summary->messages_per_s);
  }
  for (const Case* entry : result.measured_cases(true)) {
    const std::string labels = labels_of(result, *entry);
    for (const Statistic statistic : all_statistics) {
      if (const double nanoseconds = entry->summary->latency[statistic]; nanoseconds != 0) {
        latency.set(fmt::format("{},statistic=\"{}\"", labels, word_for(statistic, statistic_keys)), nanoseconds / 1e9);
      }
    }
  }
}

void write_gauges(const Comparison& comparison, const Emit& emit) {
  PrometheusMetric("comparison_success", "1 if every case is the same or improved.", emit)
      .set("", comparison.exit() == Exit::ok ? 1 : 0);
  PrometheusMetric verdict("comparison_verdict", "1, under the verdict of each case.", emit);
  for (const ComparedCase& compared : comparison.cases) {
    verdict.set(fmt::format("{},verdict=\"{}\"", case_label(compared.name), word_for(compared.verdict, verdict_names)),
                1);
  }
  PrometheusMetric change("comparison_change_ratio", "The new figure over the old, less 1.", emit);
  for (const ComparedCase& compared : comparison.cases) {
    if (compared.change_percent) {
      change.set(case_label(compared.name), *compared.change_percent / 100);
    }
  }
}

}  // namespace

void export_prometheus(const Result& result, const Emit& emit) {
  if (!result.is_only_comparison()) {
    write_gauges(result, emit);
  }
  if (result.comparison) {
    write_gauges(*result.comparison, emit);
  }
}

}  // namespace fabperf
