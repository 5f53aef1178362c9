#pragma once

#include "bench/suite/campaign.h"

namespace fabperf {

/// Shows how far a campaign has got and how long it has left: as a bar on a terminal, and elsewhere as a line for each
/// tenth at most.
class Progress final : public CampaignObserver {
 public:
  Progress(const Document& document, bool quiet) : document_(document), quiet_(quiet) {}

  void on_step(std::size_t index, double done_s, double step_s, double total_s) override;
  void on_failure(std::size_t index, const Problem& problem) override;
  void on_progress(double share) override;
  void on_waiting(const std::string& reason) override;
  void on_warning(const Problem& warning) override;
  void on_case(std::size_t /*index*/, unsigned /*repetition*/) override {}
  void on_repetition(std::size_t /*index*/, const Json& /*figures*/) override {}

 private:
  const Document& document_;
  bool quiet_;
  Deadline began_at_ = Steady::now();
  std::size_t index_ = 0;
  double done_s_ = 0;
  double step_s_ = 0;
  double total_s_ = 1;
  double slowness_ = 1;  ///< Real time over planned time, so far.
  Deadline shown_at_;
  int tenths_shown_ = -1;
  std::vector<std::string> warned_of_;
};

}  // namespace fabperf
