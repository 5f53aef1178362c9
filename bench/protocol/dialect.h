#pragma once

#include <memory>
#include <stdexcept>
#include <string_view>

#include "bench/protocol/peer.h"
#include "bench/protocol/report.h"
#include "bench/protocol/run_spec.h"
#include "bench/protocol/shared_status.h"
#include "common/channel.h"

namespace fabperf {

/// What a Peer uses of its worker.
struct PeerContext {
  const RunSpec& spec;
  const SharedStatus& status;
  Channel& supervisor;
  Reporter report;
};

/// One way of talking to the other end. Each has a folder here, and a line below.
struct Dialect {
  std::string_view name;
  PeerBehaviour behaviour;
  bool exchanges_versions;   ///< A drop-in must call perftest::exchange_versions first.
  const char* timeout_hint;  ///< For a run that stops making progress.
  /// `socket` is the one that was given to `supervise`, if any.
  std::unique_ptr<Peer> (*make_peer)(const PeerContext& context, Fd socket);
};

extern const Dialect native_dialect;       ///< Another fabperf. The supervisors relay the workers' messages.
extern const Dialect perftest_dialect;     ///< ib_write_bw and the other ib_* programs.
extern const Dialect rc_pingpong_dialect;  ///< rdma-core's ibv_rc_pingpong.

[[nodiscard]] inline const Dialect& find_dialect(std::string_view name) {
  for (const Dialect* dialect : {&native_dialect, &perftest_dialect, &rc_pingpong_dialect}) {
    if (dialect->name == name) {
      return *dialect;
    }
  }
  throw std::logic_error("no dialect is called " + std::string(name));
}

}  // namespace fabperf
