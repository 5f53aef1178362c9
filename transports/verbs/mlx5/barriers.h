#pragma once

#include <cstdint>

namespace fabperf::verbs::mlx5 {

// The NIC is outside the CPUs' own ordering domain, so on aarch64 the C++ fences are too weak for it.

/// Earlier stores to a ring are visible to the NIC before later stores to memory.
inline void dma_write_barrier() {
#if defined(__aarch64__)
  asm volatile("dmb oshst" ::: "memory");
#else
  asm volatile("" ::: "memory");
#endif
}

/// Earlier loads from a ring finish before later loads and stores.
inline void dma_read_barrier() {
#if defined(__aarch64__)
  asm volatile("dmb oshld" ::: "memory");
#else
  asm volatile("" ::: "memory");
#endif
}

/// The NIC's registers are write-combining. Before a store to one, this makes the doorbell record visible. After it,
/// this sends the store to the NIC at once.
inline void flush_writes() {
#if defined(__aarch64__)
  asm volatile("dsb st" ::: "memory");
#else
  asm volatile("sfence" ::: "memory");
#endif
}

/// The NIC must get a doorbell as a single 8-byte store. `value` is in the NIC's byte order already.
inline void write_register(void* address, std::uint64_t value) {
  *static_cast<volatile std::uint64_t*>(address) = value;
}

}  // namespace fabperf::verbs::mlx5
