#include "bench/control/recorder.h"

#include <algorithm>

#include "common/json.h"
#include "results/model/warnings.h"

namespace fabperf {

void Recorder::on_report(Side from, const Report& report) {
  observer_.on_report(from, report);
  const auto end = static_cast<std::size_t>(from);
  if (const auto* machine = std::get_if<MachineReport>(&report)) {
    document_.describe_end(end, machine->facts);
  } else if (const auto* waiting = std::get_if<WaitingReport>(&report)) {
    observer_.on_waiting(waiting->reason);
  } else if (const auto* warning = std::get_if<WarningReport>(&report)) {
    warn(warning->warning);
  } else if (const auto* settings = std::get_if<SettingsReport>(&report);
             settings != nullptr && from == (plan_.reverse && !plan_.drop_in ? Side::server : keeper_)) {
    document_.set_settings(case_of(settings->case_index), settings->settings);
    shown_until_s_ = 0;
    observer_.on_case(case_of(settings->case_index), repetition_);
  } else if (const auto* totals = std::get_if<PeerTotalsReport>(&report);
             totals != nullptr && !plan_.peer.sends_measurements) {
    take_peer_totals(*totals);
  } else if (const auto* interval = std::get_if<IntervalReport>(&report)) {
    take_interval(*interval);
  } else if (const auto* measured = std::get_if<MeasurementReport>(&report)) {
    EndMeasurements& ends = unpaired_[case_of(measured->case_index)];
    ends.at(end) = measured->measurement;
    if (ends[0] && ends[1]) {
      flush();
    }
  }
}

void Recorder::take_peer_totals(const PeerTotalsReport& totals) {
  const std::size_t index = case_of(totals.case_index);
  // A passive server is told the size only now.
  document_.rename_case(index, identify_case(plan_, totals.size_bytes));
  Flow& flow =
      unpaired_[index].at(static_cast<std::size_t>(other(keeper_))).emplace(Measurement{}).flow.emplace(Flow{});
  flow.messages = totals.messages;
  flow.elapsed_ns = totals.elapsed_ns;
  flow.complete = flow.confirmed = true;
  flow.has_series = false;
}

void Recorder::take_interval(const IntervalReport& report) {
  const std::size_t index = case_of(report.case_index);
  const std::uint64_t number = report.number;
  Interval interval = report.interval;
  if (plan_.bidirectional && plan_.peer.sends_measurements) {
    if (halves_.try_emplace(number, interval).second) {
      halves_.erase(halves_.begin(), halves_.lower_bound(number - std::min(number, Series::kept_recent)));
      return;
    }
    interval.merge(halves_.extract(number).mapped());
  }
  const auto width = static_cast<std::uint64_t>(plan_.series_width().count());
  observer_.on_interval(interval_figures(document_.identity(index), interval, number * width, width));
}

void Recorder::on_tick(const SharedStatus& board) {
  const auto index = board.open_case();
  if (!index || plan_.endless) {
    return;
  }
  std::uint64_t messages = 0;
  std::uint64_t slowest_ns = std::numeric_limits<std::uint64_t>::max();
  for (unsigned lane = 0; lane < plan_.threads; ++lane) {
    messages += board.lane(lane).flow.messages;
    slowest_ns = std::min(slowest_ns, board.lane(lane).flow.elapsed_ns);
  }
  // With two directions, an interval is not known until the server has sent its half.
  if (plan_.interval && !plan_.bidirectional) {
    show_live_intervals(board, *index, slowest_ns);
  }
  const double share =
      plan_.iterations
          ? static_cast<double>(messages) / static_cast<double>(*plan_.iterations * plan_.queue_pairs.value_or(1))
          : to_seconds(Duration(slowest_ns)) / to_seconds(plan_.duration.value_or(std::chrono::seconds(1)));
  observer_.on_progress(std::min(share, 1.0));
}

void Recorder::flush() {
  while (!unpaired_.empty()) {
    const auto entry = unpaired_.extract(unpaired_.begin());
    const Json figures = document_.add_repetition(entry.key(), entry.mapped(), annotate());
    if (figures.is_null()) {
      continue;
    }
    for (const Json& interval : figures.at("intervals")) {
      show_interval(interval);
    }
    observer_.on_repetition(entry.key(), figures);
    for (const Problem& doubt :
         measurement_warnings(document_.identity(entry.key()), {&document_.machine(0), &document_.machine(1)},
                              document_.settings(entry.key()), figures)) {
      warn(doubt);
    }
  }
}

std::size_t Recorder::case_of(std::size_t index) const {
  if (index >= case_count_) {
    throw protocol_error("it reported a case that the plan does not have");
  }
  return first_case_ + index;
}

void Recorder::warn(const Problem& warning) {
  if (document_.add_warning(warning)) {
    observer_.on_warning(warning);
  }
}

void Recorder::show_interval(const Json& figures) {
  const auto start_s = figures.at("start_s").get<double>();
  const auto elapsed_s = figures.at("elapsed_s").get<double>();
  if (plan_.interval && !plan_.endless && start_s + elapsed_s * 0.75 > shown_until_s_) {
    shown_until_s_ = start_s + elapsed_s;
    observer_.on_interval(figures);
  }
}

void Recorder::show_live_intervals(const SharedStatus& board, std::size_t index, std::uint64_t slowest_ns) {
  const Flow flow = board.flow();
  const std::uint64_t width = flow.series.width_ns();
  const auto intervals = flow.series.intervals();
  // An interval is final once it is too old to absorb the end of the run.
  for (std::size_t row = 0;
       row < intervals.size() && row * width + width * 3 / 2 <= slowest_ns && board.open_case() == index; ++row) {
    show_interval(interval_figures(document_.identity(first_case_ + index), intervals[row], row * width, width));
  }
}

}  // namespace fabperf
