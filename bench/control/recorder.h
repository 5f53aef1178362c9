#pragma once

#include <map>

#include "bench/control/supervisor.h"
#include "results/io/document.h"

namespace fabperf {

/// Shows a run as it goes. Anything that it throws ends the run.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void on_waiting(const std::string& /*reason*/) {}
  virtual void on_warning(const Problem& /*warning*/) {}
  /// The case's settings are now in the document.
  virtual void on_case(std::size_t index, unsigned repetition) = 0;
  /// `share` is how much of the current case has been measured, from 0 to 1.
  virtual void on_progress(double /*share*/) {}
  /// Only when the plan asks for intervals, and each once.
  virtual void on_interval(const Json& /*figures*/) {}
  virtual void on_repetition(std::size_t index, const Json& figures) = 0;
  /// As a Listener's.
  [[nodiscard]] virtual int hold_start() { return -1; }
  /// Everything that a worker reports, before it is recorded.
  virtual void on_report(Side /*from*/, const Report& /*report*/) {}
};

/// Puts one repetition's news from both workers into the document that the end `keeper` keeps.
class Recorder final : public Listener {
 public:
  /// The plan's sizes are the document's cases from `first_case` on.
  Recorder(const Plan& plan, Side keeper, unsigned repetition, Document& document, Observer& observer,
           std::size_t first_case = 0)
      : plan_(plan),
        first_case_(first_case),
        case_count_(identify_cases(plan).size()),
        keeper_(keeper),
        repetition_(repetition),
        document_(document),
        observer_(observer) {}

  void on_report(Side from, const Report& report) override;
  void on_tick(const SharedStatus& board) override;
  [[nodiscard]] int hold_start() override { return observer_.hold_start(); }
  /// Asked for a repetition's further keys, once it has been measured.
  std::function<Json()> annotate = [] { return Json::object(); };
  /// Records what has come, even from one end alone.
  void flush();

 private:
  [[nodiscard]] std::size_t case_of(std::size_t index) const;
  void take_peer_totals(const PeerTotalsReport& totals);
  void take_interval(const IntervalReport& report);
  void warn(const Problem& warning);
  void show_interval(const Json& figures);
  void show_live_intervals(const SharedStatus& board, std::size_t index, std::uint64_t slowest_ns);

  const Plan& plan_;
  std::size_t first_case_;
  std::size_t case_count_;
  Side keeper_;
  unsigned repetition_;
  Document& document_;
  Observer& observer_;
  std::map<std::size_t, EndMeasurements> unpaired_;
  double shown_until_s_ = 0;
  std::map<std::uint64_t, Interval> halves_;  ///< Intervals of which only one direction has come.
};

}  // namespace fabperf
