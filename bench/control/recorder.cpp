#include "bench/control/recorder.h"

#include <algorithm>

#include "common/json.h"
#include "results/suspicions.h"

namespace fabperf {

void Recorder::on_news(Side from, const Json& news) {
  audience_.on_news(from, news);
  const auto end = static_cast<std::size_t>(from);
  if (news.contains("machine")) {
    document_.describe_end(end, news.at("machine"));
  } else if (news.contains("waiting")) {
    audience_.on_waiting(news.at("waiting").get<std::string>());
  } else if (news.contains("warning")) {
    warn(news.at("warning").get<Problem>());
  } else if (news.contains("settings") && from == (plan_.reverse && !plan_.drop_in ? Side::server : keeper_)) {
    document_.set_settings(case_of(news), news.at("settings"));
    shown_until_s_ = 0;
    audience_.on_case(case_of(news), repetition_);
  } else if (news.contains("stock_totals") && plan_.has_stock_peer()) {
    take_stock_totals(case_of(news), news.at("stock_totals"));
  } else if (news.contains("interval")) {
    take_interval(case_of(news), news.at("interval"));
  } else if (news.contains("measured")) {
    EndMeasurements& ends = unpaired_[case_of(news)];
    ends.at(end) = news.at("measured").get<Measurement>();
    if (ends[0] && ends[1]) {
      flush();
    }
  }
}

void Recorder::take_stock_totals(std::size_t index, const Json& totals) {
  // A passive server is told the size only now.
  document_.rename_case(index, identify_case(plan_, totals.at("size_bytes").get<std::uint64_t>()));
  Flow& flow =
      unpaired_[index].at(static_cast<std::size_t>(other(keeper_))).emplace(Measurement{}).flow.emplace(Flow{});
  totals.at("messages").get_to(flow.messages);
  totals.at("elapsed_ns").get_to(flow.elapsed_ns);
  flow.complete = flow.confirmed = true;
  flow.has_series = false;
}

void Recorder::take_interval(std::size_t index, const Json& row) {
  const auto [number, count, sum_ns, min_ns, max_ns] = row.get<std::array<std::uint64_t, 5>>();
  Interval interval{count, sum_ns, min_ns, max_ns};
  if (plan_.bidirectional && !plan_.has_stock_peer()) {
    if (halves_.try_emplace(number, interval).second) {
      halves_.erase(halves_.begin(), halves_.lower_bound(number - std::min(number, Series::kept_recent)));
      return;
    }
    interval.merge(halves_.extract(number).mapped());
  }
  const auto width = static_cast<std::uint64_t>(plan_.series_width().count());
  audience_.on_interval(interval_figures(document_.identity(index), interval, number * width, width));
}

void Recorder::on_tick(const Board& board) {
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
  audience_.on_progress(std::min(share, 1.0));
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
    audience_.on_repetition(entry.key(), figures);
    for (const Problem& doubt :
         suspicions(document_.identity(entry.key()), {&document_.machine(0), &document_.machine(1)},
                    document_.settings(entry.key()), figures)) {
      warn(doubt);
    }
  }
}

std::size_t Recorder::case_of(const Json& news) const {
  const auto index = news.at("case").get<std::size_t>();
  if (index >= case_count_) {
    throw protocol_error("it reported a case that the plan does not have");
  }
  return first_case_ + index;
}

void Recorder::warn(const Problem& warning) {
  if (document_.add_warning(warning)) {
    audience_.on_warning(warning);
  }
}

void Recorder::show_interval(const Json& figures) {
  const auto start_s = figures.at("start_s").get<double>();
  const auto elapsed_s = figures.at("elapsed_s").get<double>();
  if (plan_.interval && !plan_.endless && start_s + elapsed_s * 0.75 > shown_until_s_) {
    shown_until_s_ = start_s + elapsed_s;
    audience_.on_interval(figures);
  }
}

void Recorder::show_live_intervals(const Board& board, std::size_t index, std::uint64_t slowest_ns) {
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
