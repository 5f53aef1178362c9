#pragma once

#include <thread>

#include "bench/mesh/launcher.h"
#include "bench/mesh/rank_channel.h"

namespace fabperf::mesh {

/// Rank 0's post: to its own agent, which runs on a thread, and through MPI to the others, if there are any.
class RootChannel final : public RankChannel {
 public:
  RootChannel(Relay* relay, Duration timeout);
  RootChannel(const RootChannel&) = delete;
  RootChannel& operator=(const RootChannel&) = delete;
  ~RootChannel() override { own_.reset(); }

  [[nodiscard]] std::uint32_t ranks() const override { return relay_ == nullptr ? 1 : relay_->ranks(); }
  void send(std::uint32_t rank, Json message) override;
  [[nodiscard]] std::optional<Json> receive(Deadline deadline) override;

  /// Ends the job. Unless it is `whole`, with no rank lost or stopping, MPI is told to end the others.
  void dismiss(bool whole, Exit exit);

 private:
  Relay* relay_;
  std::optional<Channel> own_;
  std::jthread agent_;
};

}  // namespace fabperf::mesh
