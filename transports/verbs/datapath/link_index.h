#pragma once

#include <infiniband/verbs.h>

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

namespace fabperf::verbs {

/// Finds a link from its queue pair's number, in a hash table that is at most half full.
class LinkIndex {
 public:
  explicit LinkIndex(const std::vector<ibv_qp*>& queue_pairs) : table_(std::bit_ceil(2 * queue_pairs.size())) {
    for (std::uint32_t link = 0; link < queue_pairs.size(); ++link) {
      table_[position_of(queue_pairs[link]->qp_num)] = {queue_pairs[link]->qp_num, link};
    }
  }

  [[nodiscard]] std::uint32_t link_of(std::uint32_t qpn) const { return table_[position_of(qpn)].second; }

 private:
  [[nodiscard]] std::size_t position_of(std::uint32_t qpn) const {
    std::size_t position = (qpn * std::uint64_t{0x9e3779b97f4a7c15} >> 40U) & (table_.size() - 1);
    while (table_[position].first != qpn && table_[position].first != 0) {
      position = (position + 1) & (table_.size() - 1);
    }
    return position;
  }

  std::vector<std::pair<std::uint32_t, std::uint32_t>> table_;
};

}  // namespace fabperf::verbs
