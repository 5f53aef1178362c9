#pragma once

// What the strict mode's processes know of each other: a table in shared memory, under one lock.

#include <pthread.h>
#include <sys/types.h>

#include "tests/model/model.h"

namespace model {

struct Region {
  pid_t owner = 0;
  const void* domain = nullptr;
  std::uint64_t address = 0;
  std::uint64_t length = 0;
  unsigned access = 0;
  std::uint32_t key = 0;      ///< The local key. The remote key is one more.
  std::uint64_t backing = 0;  ///< Where its bytes really are, in the owner.
};

struct Receive {
  std::uint64_t id = 0;
  ibv_sge sge{};
  std::uint32_t bytes = 0;
  std::uint32_t immediate = 0;
  ibv_wc_opcode opcode = IBV_WC_RECV;
};

struct SharedQp {
  pid_t owner = 0;
  const void* domain = nullptr;
  std::uint32_t number = 0;
  ibv_qp_attr attributes{};
  bool must_receive_first = false;
  std::atomic<std::uint32_t> receives_posted{0};
  std::atomic<std::uint32_t> receives_used{0};
  std::array<Receive, strict_slots> receives;
};

struct Table {
  pthread_mutex_t lock;
  std::uint32_t generation;
  std::array<Region, 256> regions;
  std::array<SharedQp, strict_queue_pairs> queue_pairs;

  /// A queue pair's number is its index in `queue_pairs`, plus a generation in the upper bits.
  SharedQp& shared_qp(std::uint32_t number) { return queue_pairs.at(number % strict_queue_pairs); }
  Region& region(std::uint32_t key) { return regions.at((key >> 1U) % regions.size()); }
};

Table& table();

class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked();
};

/// `backing` is as in Region.
ibv_mr* add_region(ibv_pd* pd, std::uint64_t address, std::size_t length, unsigned access, void* backing);

/// A free entry, or that of a process that has died. Null when the table is full.
SharedQp* take_shared_qp();
Region* take_region();

}  // namespace model
