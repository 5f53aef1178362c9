#include "transports/verbs/endpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "common/json.h"
#include "common/secrets.h"

namespace fabperf::verbs {

Endpoint::Endpoint(const Request& request, SetupMonitor& pulse)
    : DataPath(request, pulse), first_sequence_(static_cast<std::uint32_t>(std::stoul(random_hex(3), nullptr, 16))) {
  if (port().fabric == Fabric::iwarp) {
    refuse_option(port().device + " is an iWARP device, which only the connection manager can connect",
                  "use --transport rdmacm");
  }
  adopt(open_device(port().device));
  port_attributes_ = query_port(context(), port().number);
  if (request.mtu && !request.takes_less && *request.mtu > bytes_of(port_attributes_.active_mtu)) {
    refuse_option(fmt::format("--mtu {} is above the active MTU of {}, which is {}", *request.mtu, port().name(),
                              bytes_of(port_attributes_.active_mtu)),
                  "lower it or leave it out; on RoCE, 4096 needs an Ethernet MTU of 4200 or more");
  }
  gids_ = gid_table(context(), port().number);
  if (request.gid_index) {
    gids_ = {gid_at(gids_, *request.gid_index, port())};
  }
  for (Candidate& gid : gids_) {
    gid.is_control = gid.address == request.control_address;
  }
}

Json Endpoint::inventory() { return {{"ports", list_ports()}}; }

bool Endpoint::wants_global_route() const {
  // The traffic class and the flow label live in the global route header.
  return port().fabric == Fabric::roce || (port_attributes_.flags & IBV_QPF_GRH_REQUIRED) != 0 || request().gid_index ||
         request().traffic_class || request().flow_label;
}

unsigned Endpoint::highest_mtu() const {
  return std::min(bytes_of(port_attributes_.active_mtu), request().mtu.value_or(bytes_of(IBV_MTU_4096)));
}

Limits Endpoint::limits() const {
  Limits limits = DataPath::limits();
  limits.message_bytes = request().qp_type == QpType::ud ? highest_mtu() : limits.message_bytes;
  return limits;
}

/// A change of state must name exactly the attributes that its type of queue pair has.
int Endpoint::mask_for(int connected, int reliable) const {
  const QpType type = request().qp_type;
  return IBV_QP_STATE | (type != QpType::ud ? connected : 0) | (type == QpType::rc ? reliable : 0);
}

PortInfo Endpoint::port_info() const {
  return {device_offer(), highest_mtu(), port_attributes_.lid, wants_global_route(), gids_};
}

void Endpoint::select_gid(const std::vector<Candidate>& peer_gids) {
  selected_gids_ = pair_addresses(gids_, peer_gids, request().side);
  // The peer may be told this GID before it gives its own, so a later selection must not change it.
  gids_ = {selected_gids_->own};
}

void Endpoint::set_peer_port(const PortInfo& peer) {
  set_peer_device(peer.device);
  if (wants_global_route() || peer.global) {
    select_gid(peer.gids);
  }
  mtu_ = static_cast<ibv_mtu>(std::bit_width(std::max(std::min(highest_mtu(), peer.mtu), 256U) >> 8U));
  route_.port_num = static_cast<std::uint8_t>(port().number);
  route_.dlid = peer.lid;
  route_.sl = static_cast<std::uint8_t>(request().service_level.value_or(0));
  if (selected_gids_) {
    route_.is_global = 1;
    route_.grh.flow_label = request().flow_label.value_or(0);
    route_.grh.sgid_index = static_cast<std::uint8_t>(selected_gids_->own.index);
    std::ranges::copy(selected_gids_->peer.address.bytes, std::begin(route_.grh.dgid.raw));
    route_.grh.hop_limit = 255;
    route_.grh.traffic_class = static_cast<std::uint8_t>(request().traffic_class.value_or(0));
  }
}

std::vector<QpInfo> Endpoint::create_qps(const Shape& shape, const Memory& memory) {
  create_queues(shape, memory);
  std::vector<QpInfo> qps;
  for (std::uint32_t link = 0; link < queue_pairs().size(); ++link) {
    create_queue_pair(link, [this](ibv_qp_init_attr_ex& attributes, Parents parents) {
      ibv_qp* qp = ibv_create_qp_ex(context(), &attributes);
      return qp == nullptr ? nullptr : own(qp, "queue pair", ibv_destroy_qp, std::move(parents));
    });
    initialise(queue_pairs()[link].get());
    qps.push_back({port_attributes_.lid, static_cast<std::uint32_t>(device_offer().reads_in),
                   queue_pairs()[link]->qp_num, first_sequence_, exposed_region().key, exposed_region().address,
                   selected_gids_ ? std::optional(selected_gids_->own.address) : std::nullopt});
  }
  return qps;
}

void Endpoint::connect_qps(const std::vector<QpInfo>& peers) {
  std::vector<std::uint32_t> peer_qpns;
  for (std::size_t link = 0; link < queue_pairs().size(); ++link) {
    pulse().step("connecting a queue pair on " + port().name());
    ready_to_receive(queue_pairs()[link].get(), peers.at(link).qpn, peers.at(link).psn);
    ready_to_send(queue_pairs()[link].get());
    peer_qpns.push_back(peers[link].qpn);
  }
  if (!info_of(request().qp_type).connected) {
    address_datagrams(route_, mtu_, std::move(peer_qpns));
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
  Json address = {{"queue_pairs", Json::array()}, {"first_sequence", first_sequence_}};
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

void Endpoint::initialise(ibv_qp* queue_pair) const {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  attributes.port_num = static_cast<std::uint8_t>(port().number);
  attributes.pkey_index = static_cast<std::uint16_t>(request().pkey_index.value_or(0));
  attributes.qp_access_flags = remote_access();
  attributes.qkey = datagram_key;
  const int rights = request().qp_type == QpType::ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  check(ibv_modify_qp(queue_pair, &attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | rights),
        "initialising a queue pair");
}

void Endpoint::ready_to_receive(ibv_qp* queue_pair, std::uint32_t peer_number, std::uint32_t peer_sequence) const {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTR;
  attributes.ah_attr = route_;
  attributes.path_mtu = mtu_;
  attributes.dest_qp_num = peer_number;
  attributes.rq_psn = peer_sequence;
  attributes.max_dest_rd_atomic = read_depths().incoming;
  attributes.min_rnr_timer = min_rnr_timer;
  const int status = ibv_modify_qp(queue_pair, &attributes,
                                   mask_for(IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
                                            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
  // On RoCE this is where the kernel looks up the peer's MAC address.
  if (const int error = errno_of(status); error == ETIMEDOUT || error == ENETUNREACH || error == EHOSTUNREACH) {
    Address peer;
    std::ranges::copy(route_.grh.dgid.raw, peer.bytes.begin());
    throw peer_error(
        "unreachable",
        fmt::format("{} cannot reach the peer's GID {}: {}", port().name(), peer.text(), errno_text(error)),
        "ping that address from this NIC, or choose another path with --device or --gid-index");
  }
  check(status, "making a queue pair ready to receive");
}

void Endpoint::ready_to_send(ibv_qp* queue_pair) const {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTS;
  attributes.sq_psn = first_sequence_;
  attributes.timeout = ack_timeout();
  attributes.retry_cnt = retry_count();
  attributes.rnr_retry = rnr_retry_count;
  attributes.max_rd_atomic = read_depths().outgoing;
  check(ibv_modify_qp(queue_pair, &attributes,
                      IBV_QP_SQ_PSN |
                          mask_for(0, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)),
        "making a queue pair ready to send");
}

}  // namespace fabperf::verbs
