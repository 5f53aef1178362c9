#include "tools/fabperf/progress.h"

#include <fmt/format.h>

#include "tools/terminal/console.h"

namespace fabperf {

void Progress::on_step(std::size_t index, double done_s, double step_s, double total_s) {
  index_ = index;
  done_s_ = done_s;
  step_s_ = step_s;
  total_s_ = total_s;
  time_ratio_ = done_s == 0 ? 1 : to_seconds(Steady::now() - began_at_) / done_s;
  on_progress(0);
}

void Progress::on_progress(double share) {
  const double done_s = done_s_ + share * step_s_;
  const std::string left = format_wait((total_s_ - done_s) * time_ratio_) + " left";
  if (quiet_) {
    return;
  }
  if (console::errors_go_to_terminal()) {
    console::show_progress(done_s / total_s_, fmt::format("{}, {}", left, result_.identity(index_).name));
  } else if (const int tenths = static_cast<int>(10 * done_s / total_s_);
             tenths > tenths_shown_ && tenths < 10 &&
             (tenths_shown_ < 0 || Steady::now() - shown_at_ > std::chrono::seconds(2))) {
    shown_at_ = Steady::now();
    tenths_shown_ = tenths;
    console::note(fmt::format("{:3.0f}% done, about {}", 100 * done_s / total_s_, left));
  }
}

void Progress::on_failure(std::size_t index, const Problem& problem) {
  console::show(problem, fmt::format("in {} ({})", result_.identity(index).name, problem.side));
}

void Progress::on_waiting(const std::string& reason) {
  if (!quiet_) {
    console::note(reason);
  }
}

void Progress::on_warning(const Problem& warning) {
  // The result has the warning once for each end, but it is shown only once.
  if (!quiet_ && std::ranges::count(shown_warnings_, warning.code) == 0) {
    shown_warnings_.push_back(warning.code);
    console::show(warning, warning.side == "server" ? "on the server" : "");
  }
}

}  // namespace fabperf
