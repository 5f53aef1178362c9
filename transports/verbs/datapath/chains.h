#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdint>
#include <vector>

namespace fabperf::verbs {

/// Work requests, linked once into chains of one batch each and used in rotation. The device copies a request when
/// it is posted, so one set serves every queue pair of a lane. A short burst starts part-way along a chain, so
/// nothing is ever relinked.
template <class WorkRequest>
class Chains {
 public:
  /// Builds enough chains to visit `steps` places, and has `fill(request, piece, step)` complete each request.
  template <class Fill>
  void build(std::uint32_t batch, std::uint32_t steps, Fill fill) {
    const std::size_t count = std::size_t{(steps + batch - 1) / batch} * batch;
    requests_.assign(count, WorkRequest{});
    pieces_.assign(count, ibv_sge{});
    for (std::size_t index = 0; index < count; ++index) {
      WorkRequest& request = requests_[index];
      request.next = (index + 1) % batch == 0 ? nullptr : &request + 1;
      request.sg_list = &pieces_[index];
      request.num_sge = 1;
      fill(request, pieces_[index], index % steps);
    }
    batch_ = batch;
    end_ = requests_.data() + batch;
    last_end_ = requests_.data() + count;
  }

  /// The first of the `count` requests that `take` will give next.
  [[nodiscard]] WorkRequest* peek(std::uint32_t count) const { return end_ - count; }

  WorkRequest* take(std::uint32_t count) {
    WorkRequest* first = peek(count);
    end_ = (end_ == last_end_ ? requests_.data() : end_) + batch_;
    return first;
  }

 private:
  WorkRequest* end_ = nullptr;
  WorkRequest* last_end_ = nullptr;
  std::size_t batch_ = 0;
  std::vector<WorkRequest> requests_;
  std::vector<ibv_sge> pieces_;
};

}  // namespace fabperf::verbs
