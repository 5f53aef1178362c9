#pragma once

#include "bench/protocol/report.h"
#include "bench/protocol/run_spec.h"
#include "bench/protocol/shared_status.h"
#include "common/channel.h"
#include "common/process.h"
#include "common/socket.h"

namespace fabperf {

/// A supervisor's handle on its worker: the process, the channel to it and the memory that they share.
class WorkerProcess {
 public:
  /// The worker gets the only copy of `socket`, so the other end of it sees when the worker exits.
  WorkerProcess(const RunSpec& spec, Fd socket) : WorkerProcess(spec, std::move(socket), socket_pair()) {}

  /// In an endless run, the intervals that every thread has finished since the last call.
  [[nodiscard]] std::vector<IntervalReport> take_closed_intervals();

 private:
  WorkerProcess(const RunSpec& spec, Fd socket, std::pair<Fd, Fd> channel_ends);

  Fd status_file_;
  unsigned lanes_;
  bool is_endless_;
  std::uint64_t next_interval_ = 0;

 public:
  SharedStatus status;
  Channel channel;
  std::optional<Child> process;  ///< The supervisor empties it once the process has ended.
};

/// Removes the files that the workers of both ends left in this host's /dev/shm.
void remove_shared_files(const std::string& run_id);

}  // namespace fabperf
