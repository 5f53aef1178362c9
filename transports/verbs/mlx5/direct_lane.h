#pragma once

#include <array>
#include <cstring>
#include <vector>

#include "common/buffer.h"
#include "transports/verbs/datapath/completion_channel.h"
#include "transports/verbs/datapath/completions.h"
#include "transports/verbs/datapath/lane_parts.h"
#include "transports/verbs/datapath/link_index.h"
#include "transports/verbs/mlx5/completion_ring.h"

namespace fabperf::verbs {

/// --post-api direct: writes the send and receive rings of mlx5 RC queue pairs, and reads their completion ring. It
/// writes the same bytes as libmlx5. The queue pairs must share one thread domain, and so one doorbell register.
///
/// A request's addresses depend only on its slot in the ring. So after the first lap, a request that takes one slot
/// finds its WQE there already, and changes only the control segment and any inline data.
class alignas(cache_line_bytes) DirectLane {
 public:
  explicit DirectLane(LaneParts parts);

  void prepare(const Work& work);

  void aim(std::uint32_t /*count*/, std::uint32_t index, const WrAddress& address) {
    addresses_[index] = address;
    has_addresses_ = true;
  }

  std::uint32_t post(std::uint32_t link, const Burst& burst) {
    Link& rings = links_[link];
    if (rings.slots_to_build != 0 || has_addresses_) [[unlikely]] {
      return build_and_post(rings, burst);
    }
    const std::uint32_t first = rings.send_head;
    // 8 bytes is the usual size in a test of message rate or latency, and takes one move.
    if (inline_bytes_ == sizeof(std::uint64_t)) {
      reuse(rings, first, burst.count, std::integral_constant<std::size_t, sizeof(std::uint64_t)>());
    } else {
      inline_bytes_ == 0 ? reuse(rings, first, burst.count, std::integral_constant<std::size_t, 0>())
                         : reuse(rings, first, burst.count, inline_bytes_);
    }
    signal_and_ring(rings, first, burst, 1, uses_blueflame_);
    return burst.count;
  }

  template <Sink S>
  std::uint32_t poll(S& sink) {
    std::uint32_t count = 0;
    // No request is posted meanwhile, so the queues' depths bound this loop.
    for (const mlx5_cqe64* cqe = completions_.take(); cqe != nullptr;
         cqe = WantsOneCompletion<S> ? nullptr : completions_.take(), ++count) {
      const Link& rings = link_of(*cqe);
      if (cqe->op_own > MLX5_CQE_OWNER_MASK) {
        sink.on_arrived(rings.number, finish_receive(rings, *cqe));
      } else if (const std::uint32_t tag = rings.tags[be16toh(cqe->wqe_counter) & send_mask_]; tag != control_tag)
          [[likely]] {
        sink.on_retired(rings.number, tag);
      } else {
        sink.on_control_done(rings.number);
      }
    }
    if (count != 0) {
      completions_.release();
    }
    return count;
  }

  std::uint32_t refill(std::uint32_t link, std::uint32_t count) {
    post_receives(links_[link], count, [&](std::uint32_t slot) { return receives_[slot]; });
    return count;
  }

  bool refill_at(std::uint32_t link, std::uint64_t offset) {
    post_receives(links_[link], 1, [&](std::uint32_t /*slot*/) { return receive_at(offset); });
    return true;
  }

  bool probe(std::uint32_t link);
  bool announce(std::uint32_t link);
  void sleep();

 private:
  using Bytes16 [[gnu::vector_size(16), gnu::may_alias]] = std::uint8_t;
  using Words4 [[gnu::vector_size(16)]] = std::uint32_t;

  /// One entry of a send ring. A WQE with more than a few bytes inline takes several.
  struct alignas(MLX5_SEND_WQE_BB) Slot {
    mlx5_wqe_ctrl_seg control;
    std::array<std::byte, MLX5_SEND_WQE_BB - sizeof(mlx5_wqe_ctrl_seg)> segments;
  };

  struct alignas(cache_line_bytes) Link {
    Slot* sends;
    mlx5_wqe_data_seg* receives;
    __be32* doorbell_record;
    std::uint32_t* tags;  ///< For each signalled slot, what a wr_id's high half would hold.
    std::uint32_t number;
    std::uint32_t qpn;
    __be32 qpn_and_size = 0;
    std::uint32_t send_head = 0;  ///< In slots.
    std::uint32_t receive_head = 0;
    std::uint32_t slots_to_build = 0;  ///< Until the whole ring holds this case's WQEs.
  };

  /// What the WQEs of one case have in common.
  struct WqeFormat {
    WqeFormat() = default;
    WqeFormat(Op wqe_op, std::uint32_t bytes, bool is_inline);

    Op op = Op::write;
    std::uint32_t opcode = 0;
    std::uint32_t length = 0;
    bool inlined = false;
    std::uint32_t data_offset = 0;  ///< Of the data segment, in the WQE.
    std::uint32_t segments = 0;     ///< Of 16 bytes each.
    std::uint32_t slots = 0;
  };

  void reuse(const Link& rings, std::uint32_t first, std::uint32_t count, auto inline_bytes) const {
    // A run ends with the ring, or where the low byte of the index wraps. So adding 1 to that byte is enough.
    const std::uint32_t run_mask = send_mask_ & 0xffU;
    const std::size_t data_offset = inline_offset_;
    do {
      const std::uint32_t run = count == 1 ? 1 : std::min(count, run_mask + 1 - (first & run_mask));
      auto* const wqe = reinterpret_cast<std::byte*>(rings.sends + (first & send_mask_));
      const std::byte* const* const source = &sources_[first & send_mask_];
      auto control = reinterpret_cast<Bytes16>(Words4{index_and_opcode(first, format_), rings.qpn_and_size});
#pragma GCC unroll 4
      for (std::size_t index = 0; index != run; ++index, control += Bytes16{0, 0, 1}) {
        *reinterpret_cast<Bytes16*>(wqe + index * sizeof(Slot)) = control;
        std::memcpy(wqe + index * sizeof(Slot) + data_offset, source[index], inline_bytes);
      }
      first += run;
      count -= run;
    } while (count != 0);
  }

  /// The first two words of a control segment. The other two are 0 in an unsignalled request.
  [[nodiscard]] static __be32 index_and_opcode(std::uint32_t position, const WqeFormat& format) {
    return htobe32((position & 0xffffU) << 8U | format.opcode);
  }
  [[nodiscard]] static __be32 qpn_and_size(const Link& rings, const WqeFormat& format) {
    return htobe32(rings.qpn << 8U | format.segments);
  }

  /// Hands the NIC a burst whose WQEs are written, and take `slots` each.
  void signal_and_ring(Link& rings, std::uint32_t first, const Burst& burst, std::uint32_t slots, bool blueflame) {
    const std::uint32_t mask = send_mask_;
    Slot* const sends = rings.sends;
    burst.for_each_signal([&](std::uint32_t index, std::uint32_t tag) {
      rings.tags[(first + index * slots) & mask] = tag;
      sends[(first + index * slots) & mask].control.fm_ce_se = MLX5_WQE_CTRL_CQ_UPDATE;
    });
    const std::uint32_t head = rings.send_head = first + burst.count * slots;
    mlx5::dma_write_barrier();
    __atomic_store_n(&rings.doorbell_record[MLX5_SND_DBR], htobe32(head & 0xffffU), __ATOMIC_RELAXED);
    mlx5::flush_writes();
    if (burst.count == 1 && blueflame) {
      // BlueFlame: the whole WQE goes to the register, in order, which saves the NIC from reading it.
      auto* target = reinterpret_cast<volatile Bytes16*>(register_);
      for (std::uint32_t index = 0; index < slots; ++index) {
        const auto* chunks = reinterpret_cast<const Bytes16*>(sends + ((first + index) & mask));
        for (std::size_t chunk = 0; chunk < sizeof(Slot) / sizeof(Bytes16); ++chunk) {
          *target++ = chunks[chunk];
        }
      }
    } else {
      std::uint64_t doorbell = 0;
      std::memcpy(&doorbell, sends + ((head - slots) & mask), sizeof doorbell);
      mlx5::write_register(register_, doorbell);
    }
    mlx5::flush_writes();
    // The register has two buffers, which must be used in turn.
    std::swap(register_, other_register_);
  }

  void post_receives(Link& rings, std::uint32_t count, auto segment_for) const {
    const std::uint32_t head = rings.receive_head + count;
    for (std::uint32_t position = std::exchange(rings.receive_head, head); position != head; ++position) {
      rings.receives[position & receive_mask_] = segment_for(position & receive_mask_);
    }
    mlx5::dma_write_barrier();
    __atomic_store_n(&rings.doorbell_record[MLX5_RCV_DBR], htobe32(head & 0xffffU), __ATOMIC_RELAXED);
  }

  [[nodiscard]] const Link& link_of(const mlx5_cqe64& cqe) {
    if (const std::uint32_t qpn = be32toh(cqe.sop_drop_qpn) & 0xffffffU; qpn != last_polled_->qpn) {
      last_polled_ = &links_[link_index_.link_of(qpn)];
    }
    return *last_polled_;
  }

  /// Takes any completion but a requester's good one, and returns the size of the message that arrived.
  [[nodiscard]] std::uint32_t finish_receive(const Link& rings, const mlx5_cqe64& cqe) const {
    const unsigned opcode = cqe.op_own >> 4U;
    if (opcode != MLX5_CQE_RESP_SEND && opcode != MLX5_CQE_RESP_WR_IMM) [[unlikely]] {
      fail(cqe);
    }
    const std::uint32_t bytes = be32toh(cqe.byte_cnt);
    // The NIC leaves a small send in the CQE, or in the 64 bytes before it, for the CPU to copy.
    if ((cqe.op_own & (MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64)) != 0 && opcode == MLX5_CQE_RESP_SEND) {
      const mlx5_wqe_data_seg& receive = rings.receives[be16toh(cqe.wqe_counter) & receive_mask_];
      if (bytes > be32toh(receive.byte_count)) [[unlikely]] {
        fail(cqe);
      }
      std::memcpy(reinterpret_cast<void*>(be64toh(receive.addr)),
                  (cqe.op_own & MLX5_INLINE_SCATTER_32) != 0 ? &cqe : &cqe - 1, bytes);
    }
    return bytes;
  }

  [[nodiscard]] mlx5_wqe_data_seg receive_at(std::uint64_t offset) const {
    // A write with an immediate uses up a receive, but brings its own address.
    return format_.op != Op::send ? mlx5_wqe_data_seg{0, htobe32(MLX5_INVALID_LKEY), 0}
                                  : mlx5_wqe_data_seg{htobe32(receive_bytes_), htobe32(parts_.exposed.key),
                                                      htobe64(parts_.exposed.address + offset)};
  }

  /// Writes each WQE of the burst in full.
  std::uint32_t build_and_post(Link& rings, Burst burst);
  void build(const Link& rings, std::uint32_t position, const WqeFormat& format, Region local, Region remote,
             const WrAddress& address) const;
  void post_control(std::uint32_t link, Op op, std::size_t local_offset, std::size_t remote_offset);
  [[nodiscard]] bool fits_blueflame(const WqeFormat& format) const;
  [[noreturn]] static void fail(const mlx5_cqe64& cqe);

  std::vector<Link> links_;
  const Link* last_polled_ = nullptr;
  std::byte* register_ = nullptr;
  std::byte* other_register_ = nullptr;
  std::uint32_t send_mask_ = 0;
  std::uint32_t receive_mask_ = 0;
  std::size_t inline_bytes_ = 0;
  std::size_t inline_offset_ = 0;
  bool has_addresses_ = false;
  bool uses_blueflame_ = false;
  std::vector<const std::byte*> sources_;    ///< The local address of each send slot's request.
  std::vector<mlx5_wqe_data_seg> receives_;  ///< The WQE of each receive slot.
  mlx5::CompletionRing completions_;

  LaneParts parts_;
  WqeFormat format_;
  std::uint32_t receive_bytes_ = 0;
  std::uint32_t blueflame_bytes_ = 0;
  bool blueflame_needs_inline_;
  std::vector<WrAddress> addresses_;
  std::vector<std::uint32_t> tags_;
  LinkIndex link_index_;
  CompletionChannel channel_;
};

static_assert(fabperf::Lane<DirectLane> && WaitsForEvents<DirectLane>);

}  // namespace fabperf::verbs
