#include "transports/verbs/data_path.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "common/host.h"
#include "common/json.h"
#include "common/text.h"

namespace fabperf::verbs {
namespace {

std::uint8_t as_read_depth(int depth) {
  // 8 bits on the wire, and rdma_cm reads 255 as "the maximum".
  return static_cast<std::uint8_t>(std::clamp(depth, 0, 254));
}

Region local_region(const Registration& memory, std::uint64_t offset) {
  return memory.region ? Region{memory.address + offset, memory.region->lkey} : Region{};
}

Json region_keys(const Registration& memory) {
  return {{"address", memory.address}, {"key", memory.region ? memory.region->rkey : 0}};
}

Region peer_region(const Json& keys, std::uint64_t offset) {
  return {keys.at("address").get<std::uint64_t>() + offset, keys.at("key").get<std::uint32_t>()};
}

}  // namespace

DataPath::DataPath(const Request& request, SetupMonitor& pulse)
    : request_(request), pulse_(pulse), choice_(choose_usable_port(request)) {
  // Without this, everything that belonged to a removed device refuses to be destroyed.
  setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
  if (!request.memory.is_readable()) {
    // mlx5 would otherwise have the CPU copy small messages out of their completions.
    setenv("MLX5_SCATTER_TO_CQE", "0", 1);
  }
  if (port().fabric == Fabric::efa) {
    refuse_option(port().device + " is an EFA device, which has no RC queue pairs", "use --transport libfabric");
  }
  pulse.step(fmt::format("opening {} with libibverbs", port().name()));
}

void DataPath::adopt(Handle<ibv_context> context) {
  context_ = std::move(context);
  make_nonblocking(context_->async_fd);
  device_ = query_device(context_.get());
  port_attributes_ = query_port(context_.get(), port().number);
  // mlx5 writes the NIC's own format straight from ibv_wr_*, and perftest prefers it there too. Other drivers lack it,
  // or may only add its several calls for each request to the same work.
  extended_ =
      request_.post_api == "extended" || (request_.post_api.empty() && device_.vendor_id == mellanox && !is_varied());
  check_abilities();
  check_memory_kind(context_.get(), request_);
}

bool DataPath::is_varied() const {
  return request_.qp_type != QpType::rc || request_.shares_receives || request_.pieces > 1 ||
         !request_.mixed_ops.empty();
}

void DataPath::check_abilities() const {
  if (!supports(request_.op)) {
    std::vector<std::string> working;
    for (const Op op : all_ops) {
      if (supports(op)) {
        working.emplace_back(name_of(op));
      }
    }
    refuse_option(fmt::format("{} cannot do {}", port().summary(), name_of(request_.op)), "it can do " + join(working));
  }
  if (request_.shares_receives && device_.max_srq == 0) {
    refuse_option(port().device + " has no shared receive queues", "leave --srq out");
  }
  int most = request_.op == Op::read && device_.max_sge_rd > 0 ? device_.max_sge_rd : device_.max_sge;
  most = (request_.shares_receives ? std::min(most, device_.max_srq_sge) : most) -
         (request_.qp_type == QpType::ud ? 1 : 0);
  if (most < 1 && request_.qp_type == QpType::ud) {
    refuse_option(port().device + " cannot receive a UD header apart from its message", "leave --qp-type out");
  }
  if (static_cast<int>(request_.pieces) > most) {
    throw machine_error(
        "device_limit",
        fmt::format("{} allows {} pieces in such a request, not {}", port().device, most, request_.pieces),
        "lower --sge");
  }
}

bool DataPath::supports(Op op) const {
  if (is_atomic(op)) {
    return device_.atomic_cap != IBV_ATOMIC_NONE;
  }
  // Immediates are an extension to iWARP, and verbs has no way to ask for it.
  return op != Op::write_imm || port().fabric != Fabric::iwarp;
}

DeviceOffer DataPath::device_offer() const {
  return {port().summary(), name_of(port().fabric), as_read_depth(device_.max_qp_init_rd_atom),
          as_read_depth(device_.max_qp_rd_atom)};
}

Json DataPath::offer_device() const { return device_offer(); }

void DataPath::agree_device(const Json& peer_offer) { set_peer_device(peer_offer.get<DeviceOffer>()); }

void DataPath::set_peer_device(const DeviceOffer& peer) {
  if (peer.fabric != name_of(port().fabric)) {
    throw machine_error(
        "fabric_mismatch",
        fmt::format("the {} chose {} and the {} chose {}, which cannot talk to each other", name_of(request_.place),
                    port().summary(), name_of(other(request_.place)), peer.port),
        "name two ports on one fabric with --device and --remote-device");
  }
  read_depths_ = {as_read_depth(std::min(device_.max_qp_init_rd_atom, peer.reads_in)),
                  as_read_depth(std::min(device_.max_qp_rd_atom, peer.reads_out))};
  if (const auto wanted = request_.read_depth) {
    if (*wanted > read_depths_.outgoing && !request_.takes_less) {
      throw machine_error(
          "device_limit",
          fmt::format("the two devices allow {} reads in flight, not {}", read_depths_.outgoing, *wanted),
          "lower --read-depth");
    }
    read_depths_.outgoing = std::min(read_depths_.outgoing, static_cast<std::uint8_t>(*wanted));
  }
}

Limits DataPath::limits() const {
  const auto count = [](int value) { return static_cast<std::uint64_t>(std::max(value, 0)); };
  // A scatter-gather entry cannot say more than 2 GiB, and some iWARP drivers report no limit at all.
  constexpr std::uint32_t largest = 1U << 31U;
  const std::uint32_t reported = port_attributes_.max_msg_sz;
  return {reported == 0 ? largest : std::min(reported, largest), count(device_.max_qp), count(device_.max_qp_wr),
          count(device_.max_qp_wr), count(device_.max_cqe)};
}

Traits DataPath::traits() const {
  const bool iwarp = port().fabric == Fabric::iwarp;
  return {.proves_arrival = !iwarp, .needs_credits = iwarp, .needs_greeting = iwarp, .favours_batching = true};
}

unsigned DataPath::exposed_access() const {
  constexpr unsigned writes = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  constexpr unsigned atomics = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  constexpr std::array<unsigned, all_ops.size()> by_op{IBV_ACCESS_LOCAL_WRITE, writes,  writes,
                                                       IBV_ACCESS_REMOTE_READ, atomics, atomics};
  unsigned access = 0;
  for (const Op op : request_.ops()) {
    access |= by_op.at(static_cast<std::size_t>(op));
  }
  return access;
}

unsigned DataPath::mailbox_access() const {
  return (shape_.probes ? unsigned{IBV_ACCESS_REMOTE_READ} : 0U) |
         (shape_.announces ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0U);
}

unsigned DataPath::remote_access() const {
  return shape_.responds ? (exposed_access() | mailbox_access()) & ~unsigned{IBV_ACCESS_LOCAL_WRITE} : 0U;
}

Registration DataPath::register_buffer(const std::shared_ptr<Buffer>& buffer, MemoryKind::Type type,
                                       unsigned access) const {
  if (!buffer) {
    return {};
  }
  const std::string action = fmt::format("registering {} with {}", format_bytes(buffer->size()), port().device);
  pulse_.step(action);
  const SetupTimer lap(pulse_, "register");
  return register_memory(domain_, buffer, type, access, action);
}

std::shared_ptr<void> DataPath::register_spare(const std::shared_ptr<Buffer>& buffer) {
  return register_buffer(buffer, request_.memory.type, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE).region;
}

Handle<ibv_srq> DataPath::create_shared_queue(std::uint32_t entries) const {
  if (entries > static_cast<std::uint32_t>(device_.max_srq_wr)) {
    throw machine_error("device_limit",
                        fmt::format("this run needs {} slots in a shared receive queue, and {} allows {}", entries,
                                    port().device, device_.max_srq_wr),
                        "lower --receive-depth or --qps");
  }
  const std::string action = "creating a shared receive queue on " + port().device;
  pulse_.step(action);
  ibv_srq_init_attr attributes{nullptr, {entries, receive_pieces(), 0}};
  return own(created(ibv_create_srq(domain_.get(), &attributes), action), "shared receive queue", ibv_destroy_srq,
             {domain_, exposed_.region, mailboxes_.region});
}

void DataPath::address_datagrams(const ibv_ah_attr& route, ibv_mtu mtu, std::vector<std::uint32_t> peer_numbers) {
  datagram_path_.ah_attr = route;
  datagram_path_.path_mtu = mtu;
  peer_numbers_ = std::move(peer_numbers);
  datagram_route_ = own(created(ibv_create_ah(domain_.get(), &datagram_path_.ah_attr), "finding the way to the peer"),
                        "address handle", ibv_destroy_ah, {domain_});
}

Handle<ibv_cq> DataPath::create_completion_queue(std::uint32_t entries) const {
  const std::string action = fmt::format("creating a completion queue of {} entries on {}", entries, port().device);
  pulse_.step(action);
  Handle<ibv_comp_channel> channel;
  if (request_.sleeps) {
    channel = own(created(ibv_create_comp_channel(context()), action), "completion channel", ibv_destroy_comp_channel,
                  {context_});
    make_nonblocking(channel->fd);
  }
  ibv_cq* queue = created(ibv_create_cq(context(), static_cast<int>(entries), nullptr, channel.get(), 0), action);
  return own(queue, "completion queue", ibv_destroy_cq, {context_, channel});
}

void DataPath::create_queues(const Shape& shape, const Memory& memory) {
  shape_ = shape;
  // Some drivers refuse a queue pair with no receive queue.
  shape_.receive_slots = std::max(shape.receive_slots, 1U);
  lane_bytes_ = memory.lane_bytes;
  pulse_.step("allocating a protection domain on " + port().device);
  domain_ = own(created(ibv_alloc_pd(context()), "allocating a protection domain"), "protection domain", ibv_dealloc_pd,
                {context_});

  // On iWARP the answer to a read arrives as a remote write.
  const unsigned read_sink =
      IBV_ACCESS_LOCAL_WRITE | (port().fabric == Fabric::iwarp ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0U);
  const unsigned ordering = shape.relaxed_ordering ? unsigned{IBV_ACCESS_RELAXED_ORDERING} : 0U;
  const MemoryKind::Type type = request_.memory.type;
  local_ =
      register_buffer(memory.local, type, (std::ranges::any_of(request_.ops(), fetches) ? read_sink : 0U) | ordering);
  exposed_ = register_buffer(memory.exposed, type, exposed_access() | ordering);
  mailboxes_ =
      register_buffer(memory.mailboxes, MemoryKind::host, read_sink | (shape.responds ? mailbox_access() : 0U));

  for (const std::uint32_t links : shape.lane_links) {
    // A flush completes every request, signalled or not, and an overrun is fatal.
    completion_queues_.push_back(create_completion_queue(links * (shape_.send_slots + shape_.receive_slots)));
    shared_queues_.push_back(
        request_.shares_receives && shape.responds ? create_shared_queue(links * shape_.receive_slots) : nullptr);
    lane_of_link_.insert(lane_of_link_.end(), links, completion_queues_.size() - 1);
  }
  queue_pairs_.resize(shape.links());
}

Handle<ibv_qp> DataPath::try_queue_pair(std::uint32_t link, const MakeQueuePair& make) {
  constexpr std::array<std::uint64_t, all_ops.size()> declarations{
      IBV_QP_EX_WITH_SEND,      IBV_QP_EX_WITH_RDMA_WRITE,           IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
      IBV_QP_EX_WITH_RDMA_READ, IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD, IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP};
  const Handle<ibv_cq>& completions = completion_queues_.at(lane_of_link_.at(link));
  ibv_qp_init_attr_ex attributes{};
  attributes.send_cq = completions.get();
  attributes.recv_cq = completions.get();
  const Handle<ibv_srq>& shared = shared_queues_.at(lane_of_link_.at(link));
  attributes.srq = shared.get();
  attributes.qp_type = std::array{IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}.at(static_cast<std::size_t>(request_.qp_type));
  attributes.cap = {shape_.send_slots, shared ? 0 : shape_.receive_slots, request_.pieces,
                    shared ? 0 : receive_pieces(), shape_.inline_bytes};
  attributes.comp_mask = IBV_QP_INIT_ATTR_PD;
  attributes.pd = domain_.get();
  if (extended_) {
    // Drivers size each queue entry for the operations declared, so the mailbox's must be among them.
    attributes.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attributes.send_ops_flags = declarations.at(static_cast<std::size_t>(request_.op)) |
                                (shape_.probes ? std::uint64_t{IBV_QP_EX_WITH_RDMA_READ} : 0) |
                                (shape_.announces ? std::uint64_t{IBV_QP_EX_WITH_RDMA_WRITE} : 0);
  }
  Handle<ibv_qp> made =
      make(attributes, {domain_, local_.region, exposed_.region, mailboxes_.region, completions, shared});
  if (!made || (extended_ && ibv_qp_to_qp_ex(made.get()) == nullptr)) {
    return nullptr;
  }
  shape_.inline_bytes = std::min(shape_.inline_bytes, attributes.cap.max_inline_data);
  return made;
}

Handle<ibv_qp> DataPath::find_first_queue_pair(std::uint32_t link, const MakeQueuePair& make) {
  // No query gives the inline limit, and some drivers refuse too much. These are the limits of known devices.
  constexpr std::array known_limits{65536U, 912U, 512U, 256U, 216U, 128U, 101U, 96U, 80U, 64U, 48U, 32U, 0U};
  const std::uint32_t wanted = shape_.inline_bytes;
  for (std::size_t index = 0; index < known_limits.size(); ++index) {
    shape_.inline_bytes = std::min(wanted, known_limits.at(index));
    if (index == 0 || shape_.inline_bytes < wanted) {
      if (auto made = try_queue_pair(link, make)) {
        return made;
      }
    }
  }
  shape_.inline_bytes = wanted;
  return nullptr;
}

void DataPath::create_queue_pair(std::uint32_t link, const MakeQueuePair& make) {
  const std::string action =
      fmt::format("creating queue pair {} of {} on {}", link + 1, queue_pairs_.size(), port().device);
  pulse_.step(action);
  const SetupTimer lap(pulse_, "create-qp");
  // Once one queue pair has shown what the device can do, a failure has another cause.
  const bool is_first = !std::exchange(has_queue_pair_, true);
  Handle<ibv_qp> made = is_first ? find_first_queue_pair(link, make) : try_queue_pair(link, make);
  if (!made && is_first && std::exchange(extended_, false)) {
    made = find_first_queue_pair(link, make);
    if (made && request_.post_api == "extended") {
      refuse_option(port().device + " has no extended posting interface", "leave --post-api out");
    }
  }
  if (!made && is_first && errno == EOPNOTSUPP && request_.qp_type != QpType::rc) {
    refuse_option(fmt::format("{} has no {} queue pairs of this shape", port().device, name_of(request_.qp_type)),
                  "use --qp-type rc");
  }
  if (!made) {
    throw call_error(action, errno);
  }
  queue_pairs_.at(link) = std::move(made);
}

Json DataPath::keys() const { return {{"exposed", region_keys(exposed_)}, {"mailboxes", region_keys(mailboxes_)}}; }

Region DataPath::exposed_region() const { return {exposed_.address, exposed_.region ? exposed_.region->rkey : 0}; }

void DataPath::attach(const Json& peer_keys) {
  build_lanes(peer_region(peer_keys.at("exposed"), 0), peer_region(peer_keys.at("mailboxes"), 0));
}

void DataPath::build_lanes(Region peer_exposed, Region peer_mailboxes) {
  peer_exposed_ = peer_exposed;
  lanes_.reserve(shape_.lane_links.size());
  for (std::size_t lane = 0; lane < shape_.lane_links.size(); ++lane) {
    const std::uint32_t first = shape_.first_link(lane);
    const std::uint64_t data = lane * lane_bytes_;
    const std::uint64_t mail = first * sizeof(Mailbox);
    Lane::Parts parts{completion_queues_[lane].get(),
                      {},
                      local_region(local_, data),
                      local_region(exposed_, data),
                      local_region(mailboxes_, mail),
                      {peer_exposed.address + data, peer_exposed.key},
                      {peer_mailboxes.address + mail, peer_mailboxes.key},
                      request_.pieces,
                      shared_queues_[lane].get(),
                      shape_.lane_links[lane] * shape_.receive_slots,
                      datagram_route_.get(),
                      {}};
    for (std::uint32_t link = first; link < first + shape_.lane_links[lane]; ++link) {
      parts.queue_pairs.push_back(queue_pairs_[link].get());
      parts.peer_numbers.push_back(datagram_route_ ? peer_numbers_.at(link) : 0);
    }
    if (is_varied()) {
      varied_lanes_.emplace_back(std::move(parts));
      continue;
    }
    lanes_.emplace_back(std::move(parts));
    if (extended_) {
      lanes_.back().use_extended_posting();
    }
  }
}

void DataPath::stop_queues() noexcept {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  for (const Handle<ibv_qp>& queue_pair : queue_pairs_) {
    if (queue_pair) {
      // This fails on a device that has gone, and destroying the queue pair stops it just the same.
      ibv_modify_qp(queue_pair.get(), &attributes, IBV_QP_STATE);
    }
  }
  const Deadline deadline = Steady::now() + std::chrono::milliseconds(200);
  std::array<ibv_wc, 64> flushed{};
  for (const Handle<ibv_cq>& queue : completion_queues_) {
    while (ibv_poll_cq(queue.get(), static_cast<int>(flushed.size()), flushed.data()) > 0 && Steady::now() < deadline) {
    }
  }
}

void DataPath::check_events() {
  ibv_async_event event{};
  while (ibv_get_async_event(context(), &event) == 0) {
    const ibv_event_type type = event.event_type;
    const bool port_lost = type == IBV_EVENT_PORT_ERR && event.element.port_num == static_cast<int>(port().number);
    ibv_ack_async_event(&event);
    if (port_lost || type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_QP_FATAL ||
        type == IBV_EVENT_SRQ_ERR || type == IBV_EVENT_QP_REQ_ERR || type == IBV_EVENT_QP_ACCESS_ERR) {
      const char* words =
          type == IBV_EVENT_DEVICE_FATAL ? "the device has failed or been removed" : ibv_event_type_str(type);
      throw peer_error(
          "device_event", fmt::format("{} reported: {}", port().name(), words),
          port_lost ? "the link went down; check the cable and the switch" : "the kernel log (dmesg) may say more");
    }
  }
}

ibv_qp_attr DataPath::read_back(std::size_t link) const {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr initial{};
  constexpr int path = IBV_QP_PATH_MTU | IBV_QP_AV | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_PKEY_INDEX |
                       IBV_QP_DEST_QPN | IBV_QP_SQ_PSN | IBV_QP_RQ_PSN;
  const int mask = IBV_QP_MAX_QP_RD_ATOMIC | (port().fabric == Fabric::iwarp ? 0 : path);
  check(ibv_query_qp(queue_pairs_.at(link).get(), &attributes, mask, &initial), "querying a queue pair");
  if (datagram_route_) {
    attributes.ah_attr = datagram_path_.ah_attr;
    attributes.path_mtu = datagram_path_.path_mtu;
    attributes.dest_qp_num = peer_numbers_.at(link);
  }
  return attributes;
}

bool DataPath::writes_in_order() const {
  return ibv_query_qp_data_in_order(queue_pairs_.front().get(), IBV_WR_RDMA_WRITE, 0) == 1;
}

Json DataPath::settings() const {
  const ibv_qp_attr actual = read_back();
  Json settings = {{"device", port().device},
                   {"port", port().number},
                   {"qp_type", name_of(request_.qp_type)},
                   {"srq", request_.shares_receives},
                   {"sge", request_.pieces},
                   {"registration", (local_.region ? local_ : exposed_).method},
                   {"post_api", extended_ ? "extended" : "list"},
                   {"read_depth", actual.max_rd_atomic},
                   {"relaxed_ordering", shape_.relaxed_ordering}};
  if (port().fabric != Fabric::iwarp) {
    const bool global = actual.ah_attr.is_global != 0;
    settings["mtu"] = bytes_of(actual.path_mtu);
    settings["sl"] = actual.ah_attr.sl;
    settings["gid_index"] = global ? Json(actual.ah_attr.grh.sgid_index) : Json(nullptr);
    settings["tclass"] = global ? Json(actual.ah_attr.grh.traffic_class) : Json(nullptr);
    settings["flow_label"] = global ? Json(actual.ah_attr.grh.flow_label) : Json(nullptr);
    settings["pkey_index"] = actual.pkey_index;
  }
  if (port().fabric != Fabric::iwarp && request_.qp_type == QpType::rc) {
    settings["qp_timeout"] = actual.timeout;
    settings["retries"] = actual.retry_cnt;
  }
  return settings;
}

Json DataPath::wiring(std::size_t links) const { return or_null(connected_qps(links)); }

std::optional<ConnectedQps> DataPath::connected_qps(std::size_t links) const {
  const ibv_ah_attr av = read_back().ah_attr;
  const Region exposed = local_region(exposed_, 0);
  QpInfo local{port_attributes_.lid, read_depths_.incoming, 0, 0, exposed.key, exposed.address, std::nullopt};
  QpInfo remote{av.dlid, read_depths_.outgoing, 0, 0, peer_exposed_.key, peer_exposed_.address, std::nullopt};
  if (av.is_global != 0) {
    local.gid = gid_at(gid_table(context(), port().number), av.grh.sgid_index, port()).address;
    std::ranges::copy(av.grh.dgid.raw, remote.gid.emplace().bytes.begin());
  }
  ConnectedQps qps;
  for (std::size_t link = 0; link < links; ++link) {
    const ibv_qp_attr actual = read_back(link);
    local.qpn = queue_pairs()[link]->qp_num;
    local.psn = actual.sq_psn;
    remote.qpn = actual.dest_qp_num;
    remote.psn = actual.rq_psn;
    qps.local.push_back(local);
    qps.remote.push_back(remote);
  }
  return qps;
}

Json DataPath::describe() const {
  Json description = fabperf::describe(choice_);
  description["firmware"] = or_null(std::string(device_.fw_ver));
  description["mtu"] = bytes_of(port_attributes_.active_mtu);
  description["libraries"] = {{"libibverbs", library_version(reinterpret_cast<void*>(&ibv_open_device))}};
  if (port().fabric == Fabric::infiniband) {
    description["lid"] = port_attributes_.lid;
  }
  if (lanes_.size() + varied_lanes_.size() != 0 && port().fabric != Fabric::iwarp) {
    const ibv_ah_attr route = read_back().ah_attr;
    const Candidate gid =
        gid_at(gid_table(context(), port().number), route.is_global != 0 ? route.grh.sgid_index : 0, port());
    description["gid"] = gid.address.v6_text();
    description["gid_index"] = gid.index;
    description["roce_version"] = gid.roce_version == 0 ? Json(nullptr) : Json(gid.roce_version);
  }
  return description;
}

}  // namespace fabperf::verbs
