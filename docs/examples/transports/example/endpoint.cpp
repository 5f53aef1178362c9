#include "transports/example/endpoint.h"

#include "common/json.h"

namespace fabperf::example {

Endpoint::Endpoint(const Request& request, Pulse& pulse) : request_(request), pulse_(pulse) {
  const auto refuse_if = [](bool is_asked, const std::string& what) {
    if (is_asked) {
      refuse_option(what + " cannot be applied by the example backend", "leave it out, or use another --transport");
    }
  };
  refuse_if(request.control_address.has_value(), "HOST");
  refuse_if(!request.verbs_only_flag.empty(), request.verbs_only_flag);
  refuse_if(!request.provider.empty() || !request.endpoint_type.empty(), "--provider or --endpoint");
  refuse_if(!request.device.empty() || request.port != 0, "--device");
  refuse_if(request.gid_index || request.mtu || request.service_level || request.traffic_class || request.flow_label ||
                request.pkey_index || request.qp_timeout || request.retries || request.read_depth,
            "a queue pair attribute");
  refuse_if(request.qp_type != QpType::rc, "--qp-type");
  refuse_if(!request.post_api.empty(), "--post-api");
  refuse_if(request.shares_receives, "--srq");
  refuse_if(request.pieces != 1, "--sge");
  refuse_if(request.sleeps, "--events");
  refuse_if(request.memory.type != MemoryKind::host || request.involves_gpu, "--memory or --remote-memory");
}

Json Endpoint::inventory() { return Json::object(); }

Json Endpoint::offer() const { return Json::object(); }

Json Endpoint::create(const Shape& shape, const Memory& memory) {
  pulse_.step("creating shared memory");
  shape_ = shape;
  memory_ = memory;
  {
    const Lap timed(pulse_, "create-qp");
    own_ = {memory.exposed, memory.mailboxes, std::make_shared<Buffer>(shape.links() * sizeof(ReceiveQueue))};
    regions_.emplace_back(region_name(request_.side, "queues"), own_.queues);
  }
  regions_.emplace_back(region_name(request_.side, "mailboxes"), own_.mailboxes);
  if (own_.exposed) {
    regions_.emplace_back(region_name(request_.side, "exposed"), own_.exposed);
  }
  // The address is empty, because the names of the regions follow from the run's id.
  return Json::object();
}

void Endpoint::connect(const Json& /*peer_address*/) {
  pulse_.step("mapping the peer's memory");
  peer_.queues = map_peer_region(region_name(other(request_.side), "queues"));
  peer_.mailboxes = map_peer_region(region_name(other(request_.side), "mailboxes"));
}

Json Endpoint::keys() const { return {{"exposed", own_.exposed != nullptr}}; }

void Endpoint::attach(const Json& peer_keys) {
  if (peer_keys.at("exposed").get<bool>()) {
    peer_.exposed = map_peer_region(region_name(other(request_.side), "exposed"));
  }
  for (std::size_t lane = 0; lane < shape_.lane_links.size(); ++lane) {
    lanes_.emplace_back(shape_.lane_links[lane], lane_part(memory_.local, lane), view_of(own_, lane),
                        view_of(peer_, lane));
  }
}

Json Endpoint::describe() const { return {{"device", location().name}, {"libraries", Json::object()}}; }

std::shared_ptr<void> Endpoint::register_spare(const std::shared_ptr<Buffer>& buffer) {
  const Lap timed(pulse_, "register");
  return std::make_shared<Region>(region_name(request_.side, "spare"), buffer);
}

Json Endpoint::settings() const { return {{"device", location().name}}; }

std::string Endpoint::region_name(Side side, const char* what) const {
  return "/" + shared_file_prefix(request_.run_id) + std::string(name_of(side)) + "-" + what;
}

std::byte* Endpoint::lane_part(const std::shared_ptr<Buffer>& buffer, std::size_t lane) const {
  return buffer ? buffer->data() + lane * memory_.lane_bytes : nullptr;
}

View Endpoint::view_of(const Shared& end, std::size_t lane) const {
  const std::uint32_t first = shape_.first_link(lane);
  return {lane_part(end.exposed, lane), reinterpret_cast<Mailbox*>(end.mailboxes->data()) + first,
          reinterpret_cast<ReceiveQueue*>(end.queues->data()) + first};
}

}  // namespace fabperf::example
