#include "bench/protocol/run_spec.h"

#include "common/error.h"
#include "common/secrets.h"

namespace fabperf {
namespace {

constexpr std::size_t run_id_bytes = 8;

}  // namespace

Request RunSpec::request() const {
  EndPlan own = plan.end(side);
  // A local run tests one NIC against itself, unless the other end is given a NIC of its own.
  if (side == Side::server && !control_address && own.device.empty()) {
    own.device = plan.client.device;
    own.port = plan.client.port;
    own.gid_index = own.gid_index ? own.gid_index : plan.client.gid_index;
  }
  return {.side = role(),
          .run_id = run_id,
          .control_address = control_address,
          .provider = plan.provider,
          .endpoint_type = plan.endpoint_type,
          .device = own.device,
          .port = own.port,
          .gid_index = own.gid_index,
          .mtu = plan.mtu,
          .service_level = plan.service_level,
          .traffic_class = plan.traffic_class,
          .qp_timeout = plan.qp_timeout,
          .retries = plan.retries,
          .pkey_index = plan.pkey_index,
          .flow_label = plan.flow_label,
          .read_depth = plan.read_depth,
          .depth = plan.depth,
          .post_api = plan.post_api,
          .op = plan.op,
          .streams = plan.streams(),
          .verified = plan.verify,
          .threaded = plan.threads > 1,
          .skips_signals = plan.signal_every.value_or(1) > 1,
          .forbids_relaxed_ordering = plan.no_relaxed_ordering,
          .sleeps = plan.events,
          .takes_less = plan.drop_in,
          .verbs_only_flag = verbs_only_flag(plan),
          .place = side,
          .mixed_ops = plan.mix ? plan.mix->ops() : std::vector<Op>(),
          .qp_type = plan.qp_type,
          .shares_receives = plan.shares_receives,
          .pieces = plan.pieces,
          .memory = own.memory,
          .involves_gpu = plan.client.memory.is_gpu() || plan.server.memory.is_gpu()};
}

std::string new_run_id() { return random_hex(run_id_bytes); }

std::string checked_run_id(std::string id) {
  if (id.size() != 2 * run_id_bytes || id.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw protocol_error("a run's id is malformed");
  }
  return id;
}

}  // namespace fabperf
