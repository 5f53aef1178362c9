#include "transports/verbs/endpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "common/host.h"
#include "common/json.h"
#include "common/secrets.h"

namespace fabperf::verbs {

Endpoint::Endpoint(const Request& request, SetupMonitor& monitor) : DataPath(request, monitor) {
  if (device().has(Quirk::needs_rdma_cm)) {
    refuse_option(fmt::format("{} is an {} device, which only the connection manager can connect", port().device,
                              name_of(port().fabric)),
                  "use --transport rdmacm");
  }
  adopt(open_device(port().device));
  attr_ = requested_attributes(device(), request);
  attr_.sq_psn = static_cast<std::uint32_t>(std::stoul(random_hex(3), nullptr, 16));
  if (request.mtu && !request.takes_less && *request.mtu > bytes_of(device().port_attr.active_mtu)) {
    refuse_option(fmt::format("--mtu {} is above the active MTU of {}, which is {}", *request.mtu, port().name(),
                              bytes_of(device().port_attr.active_mtu)),
                  "lower it or leave it out; on RoCE, 4096 needs an Ethernet MTU of 4200 or more");
  }
  gids_ = gid_table(context(), port().number);
  if (request.gid_index) {
    gids_ = {gid_at(gids_, *request.gid_index, port())};
  } else {
    drop_foreign_gids(gids_);
  }
  for (Candidate& gid : gids_) {
    gid.is_control = gid.address == request.control_address;
  }
}

Json Endpoint::inventory() {
  return {{"version", library_version(reinterpret_cast<void*>(&ibv_open_device))}, {"ports", list_ports()}};
}

unsigned Endpoint::highest_mtu() const {
  return std::min(bytes_of(device().port_attr.active_mtu), request().mtu.value_or(bytes_of(IBV_MTU_4096)));
}

Limits Endpoint::limits() const {
  Limits limits = DataPath::limits();
  limits.message_bytes = info_of(request().qp_type).one_packet ? highest_mtu() : limits.message_bytes;
  return limits;
}

PortInfo Endpoint::port_info() const {
  return {offer_of(device()), highest_mtu(), device().port_attr.lid, needs_grh(device(), request()), gids_};
}

void Endpoint::select_gid(const std::vector<Candidate>& peer_gids) {
  selected_gids_ = pair_addresses(gids_, peer_gids, request().side);
  // The peer may be told this GID before it gives its own, so a later selection must not change it.
  gids_ = {selected_gids_->own};
}

void Endpoint::set_peer_port(const PortInfo& peer) {
  set_peer_device(peer.device);
  if (needs_grh(device(), request()) || peer.global) {
    select_gid(peer.gids);
  }
  attr_.path_mtu = static_cast<ibv_mtu>(std::bit_width(std::max(std::min(highest_mtu(), peer.mtu), 256U) >> 8U));
  attr_.max_rd_atomic = read_depths().outgoing;
  attr_.max_dest_rd_atomic = read_depths().incoming;
  attr_.ah_attr.dlid = peer.lid;
  if (selected_gids_) {
    attr_.ah_attr.is_global = 1;
    attr_.ah_attr.grh.sgid_index = static_cast<std::uint8_t>(selected_gids_->own.index);
    std::ranges::copy(selected_gids_->peer.address.bytes, std::begin(attr_.ah_attr.grh.dgid.raw));
  }
}

std::vector<QpInfo> Endpoint::create_qps(const Shape& shape, const Memory& memory) {
  create_queues(shape, memory);
  attr_.qp_access_flags = remote_access();
  QpInfo info{.lid = device().port_attr.lid,
              .read_depth = static_cast<std::uint32_t>(offer_of(device()).reads_in),
              .psn = attr_.sq_psn,
              .rkey = exposed_region().key,
              .address = exposed_region().address,
              .gid = selected_gids_ ? std::optional(selected_gids_->own.address) : std::nullopt};
  std::vector<QpInfo> qps;
  for (std::uint32_t link = 0; link < queue_pairs().size(); ++link) {
    create_queue_pair(link, [this](ibv_qp_init_attr_ex& attributes, Parents parents) {
      ibv_qp* qp = ibv_create_qp_ex(context(), &attributes);
      return qp == nullptr ? nullptr : own(qp, "queue pair", ibv_destroy_qp, std::move(parents));
    });
    modify_to_init(queue_pairs()[link].get(), request().qp_type, attr_);
    info.qpn = queue_pairs()[link]->qp_num;
    qps.push_back(info);
  }
  return qps;
}

void Endpoint::connect_qps(const std::vector<QpInfo>& peers) {
  std::vector<std::uint32_t> peer_qpns;
  for (std::size_t link = 0; link < queue_pairs().size(); ++link) {
    monitor().step("connecting a queue pair on " + port().name());
    attr_.dest_qp_num = peers.at(link).qpn;
    attr_.rq_psn = peers[link].psn;
    modify_to_rtr(queue_pairs()[link].get(), request().qp_type, attr_, port());
    modify_to_rts(queue_pairs()[link].get(), request().qp_type, attr_);
    peer_qpns.push_back(peers[link].qpn);
  }
  record_applied(attr_, peers);
  if (!info_of(request().qp_type).connected) {
    address_datagrams(attr_.ah_attr, attr_.path_mtu, std::move(peer_qpns));
  }
}

// The JSON forms of the calls above, which are part of protocol 1.

Json Endpoint::offer() const {
  const PortInfo own = port_info();
  Json offer = own.device;
  offer.update({{"mtu", own.mtu}, {"lid", own.lid}, {"global", own.global}, {"gids", own.gids}});
  return offer;
}

void Endpoint::agree(const Json& peer_offer) {
  set_peer_port({peer_offer.get<DeviceOffer>(), peer_offer.at("mtu"), peer_offer.at("lid"), peer_offer.at("global"),
                 peer_offer.at("gids").get<std::vector<Candidate>>()});
}

Json Endpoint::create(const Shape& shape, const Memory& memory) {
  Json address = {{"queue_pairs", Json::array()}, {"first_sequence", attr_.sq_psn}};
  for (const QpInfo& qp : create_qps(shape, memory)) {
    address["queue_pairs"].push_back(qp.qpn);
  }
  if (selected_gids_) {
    address["gid"] = selected_gids_->own;
  }
  return address;
}

void Endpoint::connect(const Json& peer_address) {
  const Json& psn = peer_address.at("first_sequence");
  std::vector<QpInfo> peers(queue_pairs().size());
  for (std::size_t link = 0; link < peers.size(); ++link) {
    peer_address.at("queue_pairs").at(link).get_to(peers[link].qpn);
    (psn.is_array() ? psn.at(link) : psn).get_to(peers[link].psn);
  }
  connect_qps(peers);
}

}  // namespace fabperf::verbs
