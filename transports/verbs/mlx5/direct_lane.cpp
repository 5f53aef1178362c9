#include "transports/verbs/mlx5/direct_lane.h"

#include <algorithm>
#include <cstdlib>

#include "common/error.h"
#include "common/handle.h"
#include "transports/endpoint.h"
#include "transports/mailbox.h"
#include "transports/verbs/datapath/mlx5_library.h"

namespace fabperf::verbs {

namespace {

constexpr std::uint32_t segment_bytes = 16;

/// mlx5dv_init_obj gives the addresses of an object's rings.
void map_object(mlx5dv_obj object, mlx5dv_obj_type type) {
  if (const int status = mlx5_function<decltype(mlx5dv_init_obj)>("mlx5dv_init_obj")(&object, type); status != 0) {
    throw call_error("finding the queues' rings with mlx5dv_init_obj", errno_of(status));
  }
}

mlx5dv_cq rings_of(ibv_cq* queue) {
  mlx5dv_cq rings{};
  map_object({.cq = {queue, &rings}}, MLX5DV_OBJ_CQ);
  return rings;
}

mlx5dv_qp rings_of(ibv_qp* queue_pair) {
  mlx5dv_qp rings{};
  map_object({.qp = {queue_pair, &rings}}, MLX5DV_OBJ_QP);
  return rings;
}

/// Reads one of libmlx5's switches as it does: anything but 0 is on.
bool libmlx5_switch(const char* name, bool by_default) {
  const char* value = std::getenv(name);
  return value == nullptr ? by_default : std::string_view(value) != "0";
}

}  // namespace

DirectLane::WqeFormat::WqeFormat(Op wqe_op, std::uint32_t bytes, bool is_inline)
    : op(wqe_op), length(bytes), inlined(is_inline) {
  constexpr std::array<std::uint32_t, all_ops.size()> opcodes{MLX5_OPCODE_SEND,           MLX5_OPCODE_RDMA_WRITE,
                                                              MLX5_OPCODE_RDMA_WRITE_IMM, MLX5_OPCODE_RDMA_READ,
                                                              MLX5_OPCODE_ATOMIC_FA,      MLX5_OPCODE_ATOMIC_CS};
  opcode = opcodes.at(static_cast<std::size_t>(op));
  // The control segment, then the remote address, then an atomic's operands.
  data_offset = segment_bytes * (op == Op::send ? 1 : (is_atomic(op) ? 3 : 2));
  const std::size_t data_bytes = inlined ? sizeof(mlx5_wqe_inl_data_seg) + length : sizeof(mlx5_wqe_data_seg);
  segments = static_cast<std::uint32_t>(round_up(data_offset + data_bytes, segment_bytes) / segment_bytes);
  slots = static_cast<std::uint32_t>(round_up(segments * segment_bytes, sizeof(Slot)) / sizeof(Slot));
}

DirectLane::DirectLane(LaneParts parts)
    : completions_(rings_of(parts.cq)),
      parts_(std::move(parts)),
      blueflame_needs_inline_(!libmlx5_switch("MLX5_POST_SEND_PREFER_BF", true)),
      link_index_(parts_.queue_pairs) {
  // The queue pairs were all created alike.
  const mlx5dv_qp first = rings_of(parts_.queue_pairs.front());
  if (first.rq.stride != sizeof(mlx5_wqe_data_seg)) {
    refuse_option("--post-api direct does not write the signatures that MLX5_QP_SIGNATURE asks for",
                  "unset it, or leave --post-api out");
  }
  send_mask_ = first.sq.wqe_cnt - 1;
  receive_mask_ = first.rq.wqe_cnt - 1;
  register_ = static_cast<std::byte*>(first.bf.reg);
  other_register_ = register_ + first.bf.size;
  blueflame_bytes_ = libmlx5_switch("MLX5_SHUT_UP_BF", false) ? 0 : first.bf.size;
  tags_.resize(parts_.queue_pairs.size() * first.sq.wqe_cnt);
  for (std::uint32_t link = 0; link < parts_.queue_pairs.size(); ++link) {
    const mlx5dv_qp rings = rings_of(parts_.queue_pairs[link]);
    links_.push_back({static_cast<Slot*>(rings.sq.buf), static_cast<mlx5_wqe_data_seg*>(rings.rq.buf), rings.dbrec,
                      &tags_[std::size_t{link} * first.sq.wqe_cnt], link, parts_.queue_pairs[link]->qp_num});
  }
  last_polled_ = links_.data();
}

void DirectLane::prepare(const Work& work) {
  format_ = {work.op, static_cast<std::uint32_t>(work.size), work.inlined};
  inline_bytes_ = work.inlined ? work.size : 0;
  inline_offset_ = format_.data_offset + sizeof(mlx5_wqe_inl_data_seg);
  uses_blueflame_ = fits_blueflame(format_);
  receive_bytes_ = static_cast<std::uint32_t>(work.receive_size);
  has_addresses_ = false;
  addresses_.resize(work.batch);
  sources_.resize(std::size_t{send_mask_} + 1);
  for (std::size_t slot = 0; slot < sources_.size(); ++slot) {
    sources_[slot] =
        reinterpret_cast<const std::byte*>(parts_.local.address + slot / format_.slots % work.steps * work.stride);
  }
  receives_.resize(std::size_t{receive_mask_} + 1);
  for (std::size_t slot = 0; slot < receives_.size(); ++slot) {
    receives_[slot] = receive_at(slot % work.steps * work.stride);
  }
  // The rings are not filled now, because the NIC may still need the last case's WQEs for a retransmission.
  for (Link& rings : links_) {
    rings.slots_to_build = send_mask_ + 1;
    rings.qpn_and_size = qpn_and_size(rings, format_);
  }
}

bool DirectLane::fits_blueflame(const WqeFormat& format) const {
  return format.segments * segment_bytes <= blueflame_bytes_ && (format.inlined || !blueflame_needs_inline_);
}

inline void DirectLane::build(const Link& rings, std::uint32_t position, const WqeFormat& format, Region local,
                              Region remote, const WrAddress& address) const {
  Slot& slot = rings.sends[position & send_mask_];
  auto* const wqe = reinterpret_cast<std::byte*>(&slot);
  const auto put = [&](std::size_t offset, auto value) { std::memcpy(wqe + offset, &value, sizeof value); };
  put(0,
      mlx5_wqe_ctrl_seg{.opmod_idx_opcode = index_and_opcode(position, format), .qpn_ds = qpn_and_size(rings, format)});
  if (format.op != Op::send) {
    put(segment_bytes, mlx5_wqe_raddr_seg{htobe64(remote.address + address.remote), htobe32(remote.key), 0});
  }
  if (format.op == Op::fetch_add) {
    put(2 * segment_bytes, htobe64(address.operand));
  } else if (format.op == Op::cmp_swap) {
    put(2 * segment_bytes, mlx5_wqe_atomic_seg{htobe64(address.operand), htobe64(address.compare)});
  }
  if (!format.inlined) {
    put(format.data_offset,
        mlx5_wqe_data_seg{htobe32(format.length), htobe32(local.key), htobe64(local.address + address.local)});
    return;
  }
  put(format.data_offset, mlx5_wqe_inl_data_seg{htobe32(format.length | MLX5_INLINE_SEG)});
  const auto* source = reinterpret_cast<const std::byte*>(local.address + address.local);
  std::byte* const data = wqe + format.data_offset + sizeof(mlx5_wqe_inl_data_seg);
  const auto room = static_cast<std::size_t>(reinterpret_cast<std::byte*>(rings.sends + send_mask_ + 1) - data);
  std::memcpy(data, source, std::min<std::size_t>(format.length, room));
  if (format.length > room) {
    std::memcpy(rings.sends, source + room, format.length - room);
  }
}

std::uint32_t DirectLane::build_and_post(Link& rings, Burst burst) {
  const std::uint32_t first = rings.send_head;
  for (std::uint32_t index = 0; index < burst.count; ++index) {
    const std::uint32_t position = first + index * format_.slots;
    const std::uint64_t offset =
        reinterpret_cast<std::uintptr_t>(sources_[position & send_mask_]) - parts_.local.address;
    build(rings, position, format_, parts_.local, parts_.peer_exposed,
          has_addresses_ ? addresses_[index] : WrAddress{offset, offset, format_.op == Op::fetch_add ? 1U : 0U, 0});
  }
  // A longer WQE may start in another slot on the next lap, so it is never reused.
  rings.slots_to_build -= format_.slots == 1 ? std::min(rings.slots_to_build, burst.count) : 0;
  signal_and_ring(rings, first, burst, format_.slots, uses_blueflame_);
  return burst.count;
}

bool DirectLane::probe(std::uint32_t link) {
  post_control(link, Op::read, offsetof(Mailbox, fetched), offsetof(Mailbox, published));
  return true;
}

bool DirectLane::announce(std::uint32_t link) {
  post_control(link, Op::write, offsetof(Mailbox, outgoing), offsetof(Mailbox, announced));
  return true;
}

void DirectLane::post_control(std::uint32_t link, Op op, std::size_t local_offset, std::size_t remote_offset) {
  Link& rings = links_[link];
  const WqeFormat format(op, sizeof(CounterSnapshot), false);
  const std::uint64_t mailbox = link * sizeof(Mailbox);
  const std::uint32_t position = rings.send_head;
  build(rings, position, format, parts_.mailboxes, parts_.peer_mailboxes,
        {mailbox + local_offset, mailbox + remote_offset});
  signal_and_ring(rings, position, Burst::self_contained(1), 1, fits_blueflame(format));
  rings.tags[position & send_mask_] = control_tag;
  rings.slots_to_build = send_mask_ + 1;
}

void DirectLane::sleep() {
  if (!channel_.wait_if_armed(parts_.cq)) {
    completions_.arm(channel_.events());
  }
}

void DirectLane::fail(const mlx5_cqe64& cqe) {
  constexpr std::array<std::pair<std::uint8_t, ibv_wc_status>, 12> statuses{{
      {MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, IBV_WC_LOC_LEN_ERR},
      {MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, IBV_WC_LOC_QP_OP_ERR},
      {MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, IBV_WC_LOC_PROT_ERR},
      {MLX5_CQE_SYNDROME_WR_FLUSH_ERR, IBV_WC_WR_FLUSH_ERR},
      {MLX5_CQE_SYNDROME_BAD_RESP_ERR, IBV_WC_BAD_RESP_ERR},
      {MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR, IBV_WC_LOC_ACCESS_ERR},
      {MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR, IBV_WC_REM_INV_REQ_ERR},
      {MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR, IBV_WC_REM_ACCESS_ERR},
      {MLX5_CQE_SYNDROME_REMOTE_OP_ERR, IBV_WC_REM_OP_ERR},
      {MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, IBV_WC_RETRY_EXC_ERR},
      {MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR, IBV_WC_RNR_RETRY_EXC_ERR},
      {MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR, IBV_WC_REM_ABORT_ERR},
  }};
  const unsigned opcode = cqe.op_own >> 4U;
  ibv_wc failed{};
  failed.qp_num = be32toh(cqe.sop_drop_qpn) & 0xffffffU;
  // A good send fails only if it is too long for its receive. No other good completion is expected.
  failed.status = opcode == MLX5_CQE_RESP_SEND ? IBV_WC_LOC_LEN_ERR : IBV_WC_GENERAL_ERR;
  if (opcode == MLX5_CQE_REQ_ERR || opcode == MLX5_CQE_RESP_ERR) {
    const auto error = std::bit_cast<mlx5_err_cqe>(cqe);
    failed.vendor_err = error.vendor_err_synd;
    for (const auto& [syndrome, status] : statuses) {
      failed.status = syndrome == error.syndrome ? status : failed.status;
    }
  }
  fail_completion(failed);
}

}  // namespace fabperf::verbs
