#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <utility>
#include <vector>

namespace fabperf::verbs {

/// Work requests, linked once into lists of one batch each, and used in rotation. The driver copies a request when it
/// is posted, so one set serves every queue pair of a lane. A short burst starts part-way along a list.
template <class WorkRequest>
class Chains {
 public:
  /// Builds enough lists for `steps` offsets. `fill(request, sge, step)` completes each request.
  void build(std::uint32_t batch, std::uint32_t steps, auto fill) {
    const std::size_t count = std::size_t{(steps + batch - 1) / batch} * batch;
    requests_.assign(count, WorkRequest{.num_sge = 1});
    sges_.assign(count, ibv_sge{});
    for (std::size_t index = 0; index < count; ++index) {
      requests_[index].next = (index + 1) % batch == 0 ? nullptr : &requests_[index + 1];
      requests_[index].sg_list = &sges_[index];
      fill(requests_[index], sges_[index], index % steps);
    }
    batch_ = batch;
    end_ = requests_.data() + batch;
    last_end_ = requests_.data() + count;
  }

  /// The first of the `count` requests that `take` will give next.
  [[nodiscard]] WorkRequest* peek(std::uint32_t count) const { return end_ - count; }

  WorkRequest* take(std::uint32_t count) {
    return std::exchange(end_, (end_ == last_end_ ? requests_.data() : end_) + batch_) - count;
  }

 private:
  WorkRequest* end_ = nullptr;
  WorkRequest* last_end_ = nullptr;
  std::size_t batch_ = 0;
  std::vector<WorkRequest> requests_;
  std::vector<ibv_sge> sges_;
};

}  // namespace fabperf::verbs
