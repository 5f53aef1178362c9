#include "bench/worker/diagnosis.h"

#include <fmt/format.h>

#include "common/host.h"
#include "transports/capabilities.h"
#include "transports/host/checks.h"
#include "transports/quirks.h"

namespace fabperf {

Problem add_likely_cause(Problem problem, const RunSpec& spec, const ConnectionInfo& info) {
  const Route& route = info.route;
  const std::string& code = problem.code;
  if (code == "completion_error" || code == "post_failed" || code == "unreachable") {
    problem.message += fmt::format(", between {} and {}", info.own_label, info.peer_label);
  }
  // Before there is a route, libibverbs is used to list the devices.
  const bool has_route = !route.transport.empty();
  if ((has_route && !uses_libibverbs(route.transport, route.provider)) ||
      (code != "call_failed" && code != "no_provider" && code != "no_connection_manager" && code != "wrong_device")) {
    return problem;
  }
  const auto memlock = locked_memory_limit();
  const std::string device =
      info.location.name.empty() ? spec.request().device : info.location.device_folder.filename().string();
  if (const auto fault = find_access_fault(device, !has_route || needs_rdma_cm(route.transport, route.provider))) {
    problem.message += ": " + fault->message;
    problem.hint = fault->fix;
  } else if (memlock && (problem.error_number == ENOMEM || problem.error_number == EPERM ||
                         (code == "no_provider" && *memlock < 1U << 20U))) {
    problem.message +=
        fmt::format(": this run needs {} of locked memory, and what the libraries add, and the limit is {}",
                    format_bytes(std::max(info.locked_bytes, spec.plan.largest_size())), format_bytes(*memlock));
    problem.hint = fmt::format("lower --size or --qps, or raise the hard limit (ulimit -l): {}", memlock_fix);
  }
  return problem;
}

void warn_about_plan(const WorkerContext& worker) {
  if (const Plan& plan = worker.spec.plan; plan.adds_immediates && !plan.drop_in && worker.spec.side == Side::client) {
    worker.warn(warning("posted_as_write_imm",
                        "each write is posted with an immediate, because its target could not otherwise see it arrive",
                        "a plain write needs RC, and for lat also host memory, no --rate and no --working-set"));
  }
}

void warn_about_path(const WorkerContext& worker, const ConnectionInfo& info, const Endpoint& endpoint) {
  const Plan& plan = worker.spec.plan;
  const std::string& device = info.location.name;
  if (!is_rdma(info.route.provider)) {
    const bool is_shm = provider_has(info.route.provider, Quirk::uses_shared_memory);
    worker.warn(warning("not_rdma",
                        fmt::format("this is not RDMA: {}the data goes through {}",
                                    info.route.fell_back ? "this machine has no RDMA hardware, so " : "",
                                    is_shm ? "shared memory" : "the kernel's sockets"),
                        "the figures describe CPUs and software, not a NIC"));
  }
  const Json settings = endpoint.settings();
  if (info.same_host && settings.value("shm_transfer", false)) {
    worker.warn(warning("not_rdma", "this is not RDMA: libfabric reaches a peer on this host through shared memory",
                        "unset FI_EFA_ENABLE_SHM_TRANSFER to test the NIC"));
  } else if (info.loopback) {
    worker.warn(warning("loopback", fmt::format("loopback within {}: no cable or switch was tested", device),
                        "to test the fabric, run `fabperf serve` on another host and name it as HOST"));
  }
  if (const Json emulated = settings.value("emulated", Json(false)); emulated != false) {
    worker.warn(
        warning("emulated_operation",
                fmt::format("libfabric {} this operation on {}, so the figures include work by the target's CPU",
                            emulated == true ? "emulates" : "may emulate", device),
                "reads and writes need a NIC that has them, and libfabric 1.18 or later; atomics are always emulated"));
  }
  if (const Json level = settings.value("sl", Json());
      plan.request.service_level && level != *plan.request.service_level) {
    worker.warn(warning(
        "unconfirmed_setting",
        fmt::format("{} accepted --sl {}, but reports {}", device, *plan.request.service_level, to_text(level)),
        "some RoCE drivers drop the service level, and some only fail to report it; --tclass is the surer way"));
  }
  if (plan.echoes() && plan.op == Op::write && !plan.verify && !endpoint.writes_in_order()) {
    worker.warn(warning(
        "assumes_write_order",
        fmt::format("arrival is seen by a write's last byte, and {} does not promise that it lands last", device),
        "perftest assumes the same; --op write-imm needs no such assumption"));
  }
}

}  // namespace fabperf
