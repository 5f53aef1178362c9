#pragma once

#include <memory>
#include <optional>

#include "bench/loops/lane_state.h"
#include "bench/loops/loop_config.h"
#include "bench/protocol/assignment.h"
#include "bench/protocol/conversation.h"
#include "bench/protocol/shared_status.h"
#include "bench/worker/placement.h"
#include "bench/worker/route.h"
#include "common/error.h"
#include "common/gpu.h"

namespace fabperf {

/// Everything that one end sets up with its peer, and holds through all the cases of a repetition.
class Connection final : public SetupMonitor {
 public:
  Connection(const Assignment& assignment, Conversation& conversation, const SharedStatus& board);

  /// Chooses the backend, opens the device, agrees on the settings and connects.
  void establish(const std::vector<Backend>& available);
  /// Returns once the peer, too, needs nothing more of the connection.
  void say_goodbye();
  /// Disconnects and releases, from any state. Throws if a release fails.
  void close();

  void step(std::string_view doing) override;
  void check() override;
  void lap(std::string_view part, Duration took) override;
  /// Hears of each lap.
  std::function<void(std::string_view, Duration)> timekeeper;
  /// Registers and deregisters a buffer of this size, for the laps.
  void rehearse_registration(std::uint64_t bytes);

  /// Sleeps until one of `fds` is readable, and throws if the device reports a fault or the run is abandoned.
  void wait(std::vector<int> fds);
  /// Swaps with the peer while no thread is running.
  Json exchange(std::string_view topic, const Json& own);
  void warn(Problem warning) const;
  /// Runs `work`, and reports whatever it throws. Returns whether it ran to its end.
  bool reporting_failure(const std::function<void()>& work) const;
  /// Tells the supervisor how to see that the payload of a case is still arriving.
  void report_odometer(std::size_t case_index) const;
  /// Throws if the plan marks pages and the last message to reach the server lacks a mark.
  void check_page_marks() const;

  [[nodiscard]] LoopConfig script_for(std::size_t case_index, std::size_t lane) const;
  [[nodiscard]] LaneMemory memory_of(std::size_t lane) const;
  /// What is in effect for a case, as the result records it.
  [[nodiscard]] Json settings_for(std::size_t case_index) const;

  void run_lane(LaneJob& job) const { backend_->run_lane(*endpoint_, job); }
  [[nodiscard]] const Placement& placement() const { return *placement_; }
  [[nodiscard]] const Location& location() const { return location_; }
  [[nodiscard]] bool needs_greeting() const { return traits_.needs_greeting; }

 private:
  void open(const std::vector<Backend>& available);
  void await_turn();
  void agree();
  void allocate();
  [[nodiscard]] std::shared_ptr<Buffer> allocate_payload(std::uint64_t bytes, std::byte filling);
  void mark_pages();
  void connect();
  void describe();

  /// Adds what this end knows of the cause: a fault of the host, a limit, or the two endpoints.
  [[nodiscard]] Problem explain(Problem problem) const;
  void excuse_pinning() const;
  void explain_path() const;

  const Assignment& assignment_;
  const Plan& plan_;
  Conversation& conversation_;
  const SharedStatus& board_;

  Route route_;
  const Backend* backend_ = nullptr;
  Location location_;
  Path verbs_folder_;
  Traits traits_;
  Tuning tuning_;
  Shape shape_;
  std::string own_label_;
  std::string peer_label_ = "its peer";
  std::uint64_t locked_bytes_ = 0;  ///< Buffers and queues, roughly.
  bool same_host_ = false;
  bool loopback_ = false;
  bool connected_ = false;
  bool parted_ = false;

  std::unique_ptr<Placement> placement_;
  std::shared_ptr<const Gpu> gpu_;
  Memory memory_;
  std::unique_ptr<Endpoint> endpoint_;
};

}  // namespace fabperf
