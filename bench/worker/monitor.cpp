#include "bench/worker/monitor.h"

#include <fmt/format.h>

#include "transports/host/ports.h"

namespace fabperf {

void Monitor::step(std::string_view doing) {
  check();
  worker_.status.begin_step(doing);
}

void Monitor::check() {
  if (worker_.status.stop() == Stop::abandon) {
    throw Abandoned();
  }
}

void Monitor::lap(std::string_view part, Duration took) {
  if (on_lap_) {
    on_lap_(part, took);
  }
}

void Monitor::watch_device(Endpoint& endpoint, const Location& location) {
  watched_ = &endpoint;
  device_name_ = location.name;
  verbs_folder_ = verbs_folder_of(location);
}

void Monitor::wait(std::vector<int> fds) {
  check();
  if (watched_ != nullptr) {
    std::ranges::copy(watched_->event_fds(), std::back_inserter(fds));
  }
  std::vector<pollfd> polled(fds.size());
  std::ranges::transform(fds, polled.begin(), readable);
  polled.push_back(worker_.peer.hangup_fd());
  // The supervisor keeps the deadlines, and wakes this thread when one passes.
  wait_for(polled, Steady::now() + std::chrono::seconds(1));
  check();
  if (watched_ != nullptr) {
    watched_->check_events();
    if (!verbs_folder_.empty() && access(verbs_folder_.c_str(), F_OK) != 0) {
      throw peer_error("device_event", device_name_ + " is being removed", "the kernel log (dmesg) may say why");
    }
  }
  worker_.peer.check_alive();
}

Peer::Wait Monitor::waiting_for(std::string_view topic) {
  step(fmt::format("waiting for the {} ({})", name_of(other(worker_.spec.side)), topic));
  return [this](int fd) { wait({fd}); };
}

}  // namespace fabperf
