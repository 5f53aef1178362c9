#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <bit>
#include <cstddef>

#include "transports/verbs/mlx5/barriers.h"

namespace fabperf::verbs::mlx5 {

/// Reads an mlx5 completion queue in place. After this, libmlx5 must neither poll nor arm that queue.
class CompletionRing {
 public:
  explicit CompletionRing(const mlx5dv_cq& queue)
      // In a ring of 128-byte entries, the CQE is the second half.
      : first_(static_cast<const std::byte*>(queue.buf) + queue.cqe_size - sizeof(mlx5_cqe64)),
        mask_(queue.cqe_cnt - 1),
        queue_(queue) {}

  /// The next completion, or null. It stays valid until `release`.
  [[nodiscard]] const mlx5_cqe64* take() {
    const auto* cqe = reinterpret_cast<const mlx5_cqe64*>(first_ + std::size_t{taken_ & mask_} * queue_.cqe_size);
    const unsigned op_own = __atomic_load_n(&cqe->op_own, __ATOMIC_RELAXED);
    // The NIC inverts the owner bit on each lap. Before the first lap, each entry has an invalid opcode.
    if (((op_own & MLX5_CQE_OWNER_MASK) != 0) != ((taken_ & queue_.cqe_cnt) != 0) || op_own >> 4U == MLX5_CQE_INVALID) {
      return nullptr;
    }
    dma_read_barrier();
    ++taken_;
    return cqe;
  }

  /// Lets the NIC use the entries again that have been taken.
  void release() const {
    dma_read_barrier();
    __atomic_store_n(&queue_.dbrec[consumer_record], htobe32(taken_ & index_mask), __ATOMIC_RELAXED);
  }

  /// Asks for an event at the next completion. `events` is how many the queue has raised so far.
  void arm(std::uint32_t events) const {
    const std::uint32_t command = (events & 3U) << 28U | MLX5_CQ_DB_REQ_NOT | (taken_ & index_mask);
    __atomic_store_n(&queue_.dbrec[arm_record], htobe32(command), __ATOMIC_RELAXED);
    flush_writes();
    write_register(static_cast<std::byte*>(queue_.cq_uar) + MLX5_CQ_DOORBELL,
                   htobe64(std::uint64_t{command} << 32U | queue_.cqn));
    flush_writes();
  }

 private:
  static constexpr std::uint32_t index_mask = 0xffffff;
  static constexpr std::size_t consumer_record = 0;
  static constexpr std::size_t arm_record = 1;

  const std::byte* first_;
  std::uint32_t taken_ = 0;
  std::uint32_t mask_;
  mlx5dv_cq queue_;
};

}  // namespace fabperf::verbs::mlx5
