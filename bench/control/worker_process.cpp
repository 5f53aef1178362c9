#include "bench/control/worker_process.h"

#include "bench/protocol/native/messages.h"
#include "bench/worker/worker.h"
#include "common/files.h"

namespace fabperf {

WorkerProcess::WorkerProcess(const RunSpec& spec, Fd socket, std::pair<Fd, Fd> channel_ends)
    : status_file_(SharedStatus::create_file(spec.plan.threads)),
      lanes_(spec.plan.threads),
      is_endless_(spec.plan.endless),
      status(status_file_, lanes_),
      channel(std::move(channel_ends.first)) {
  native::send(channel, native::StartWorker{spec, static_cast<bool>(socket)});
  std::vector descriptors{channel_ends.second.get(), status_file_.get()};
  if (socket) {
    descriptors.push_back(socket.get());
  }
  // Whatever a provider prints must not end up in the JSON on standard output.
  process.emplace(std::vector<std::string>{worker_command}, descriptors, Child::Output::to_stderr, spec.environment);
  status_file_ = Fd();
}

std::vector<IntervalReport> WorkerProcess::take_closed_intervals() {
  std::uint64_t closed = is_endless_ && status.open_case() ? status.lane(0).flow.series.closed() : 0;
  for (unsigned lane = 1; lane < lanes_; ++lane) {
    closed = std::min(closed, status.lane(lane).flow.series.closed());
  }
  std::vector<IntervalReport> reports;
  // Skip any that are about to be overwritten.
  for (next_interval_ = std::max(next_interval_, closed - std::min(closed, Series::kept_recent / 2));
       next_interval_ < closed; ++next_interval_) {
    reports.push_back({0, next_interval_, {}});
    for (unsigned lane = 0; lane < lanes_; ++lane) {
      reports.back().interval.merge(status.lane(lane).flow.series.recent(next_interval_));
    }
  }
  return reports;
}

void remove_shared_files(const std::string& run_id) {
  const Path folder = "/dev/shm";
  for (const std::string& name : list_folder(folder)) {
    if (name.starts_with(shared_file_prefix(run_id))) {
      unlink((folder / name).c_str());
    }
  }
}

}  // namespace fabperf
