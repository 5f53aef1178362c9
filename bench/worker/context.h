#pragma once

#include "bench/protocol/dialect.h"

// The data that the parts of a worker share.

namespace fabperf {

struct WorkerContext {
  RunSpec& spec;  ///< Only negotiation changes it, for --qps auto.
  const SharedStatus& status;
  Peer& peer;
  Reporter report;

  void warn(Problem warning) const {
    warning.side = name_of(spec.side);
    report(WarningReport{std::move(warning)});
  }
};

/// What is known about a connection. Each step of the set-up fills in more of it.
struct ConnectionInfo {
  Route route;
  Location location;
  std::string own_label;  ///< How messages name this end.
  std::string peer_label = "its peer";
  bool same_host = false;
  bool loopback = false;  ///< Both ends use one port.
  Traits traits;
  Tuning tuning;
  Shape shape;
  std::uint64_t locked_bytes = 0;  ///< Buffers and queues, roughly.
};

}  // namespace fabperf
