#include "bench/worker/worker.h"

#include "bench/protocol/native/messages.h"
#include "bench/worker/session.h"
#include "common/process.h"

namespace fabperf {

void run_worker() {
  die_with_parent();
  raise_soft_limits();
  Channel supervisor(inherited_fd(0));
  std::optional<native::StartWorker> start;
  while (!(start = native::receive<native::StartWorker>(supervisor))) {
    if (supervisor.closed()) {
      return;
    }
    std::array input{supervisor.interest()};
    wait_for(input, Deadline::max());
  }
  RunSpec& spec = start->spec;
  const Dialect& dialect = find_dialect(spec.dialect);
  spec.plan.set_peer(dialect.behaviour);
  const SharedStatus status(inherited_fd(1), spec.plan.threads);
  status.watch_for_crashes();
  const Reporter report = [&](const Report& each) { native::send_to_supervisor(supervisor, each); };
  const auto peer = dialect.make_peer({spec, status, supervisor, report}, start->has_socket ? inherited_fd(2) : Fd());
  run_session({spec, status, *peer, report}, backends());
}

}  // namespace fabperf
