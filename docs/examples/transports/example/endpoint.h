#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "transports/endpoint.h"
#include "transports/example/lane.h"
#include "transports/example/region.h"

namespace fabperf::example {

/// An example backend: every operation, between two processes on one host, through shared memory.
class Endpoint final : public fabperf::Endpoint {
 public:
  Endpoint(const Request& request, Pulse& pulse);

  [[nodiscard]] static Json inventory();

  template <class Visit>
  void with_lane(std::size_t index, Visit visit) {
    visit(lanes_.at(index));
  }

  // There is one path, so there is nothing to offer or to agree on.
  [[nodiscard]] Json offer() const override;
  void agree(const Json& /*peer_offer*/) override {}
  [[nodiscard]] Json create(const Shape& shape, const Memory& memory) override;
  void connect(const Json& peer_address) override;
  [[nodiscard]] Json keys() const override;
  void attach(const Json& peer_keys) override;
  /// No request outlives its post, so there is nothing to drain.
  void disconnect() noexcept override { lanes_.clear(); }

  [[nodiscard]] Limits limits() const override { return {.links = 256, .receive_slots = ReceiveQueue::capacity}; }
  [[nodiscard]] Traits traits() const override { return {.proves_arrival = true}; }
  [[nodiscard]] Location location() const override { return {.name = "example"}; }
  [[nodiscard]] Json describe() const override;

  /// Every message is copied while it is posted, so any inline size is granted.
  [[nodiscard]] std::uint32_t inline_bytes() const override { return shape_.inline_bytes; }
  [[nodiscard]] std::shared_ptr<void> register_spare(const std::shared_ptr<Buffer>& buffer) override;
  [[nodiscard]] bool writes_in_order() const override { return true; }
  [[nodiscard]] Json settings() const override;

 private:
  /// The buffers of one end that both ends map.
  struct Shared {
    std::shared_ptr<Buffer> exposed;
    std::shared_ptr<Buffer> mailboxes;
    std::shared_ptr<Buffer> queues;
  };

  [[nodiscard]] std::string region_name(Side side, const char* what) const;
  [[nodiscard]] std::byte* lane_part(const std::shared_ptr<Buffer>& buffer, std::size_t lane) const;
  [[nodiscard]] View view_of(const Shared& end, std::size_t lane) const;

  Request request_;
  Pulse& pulse_;
  Shape shape_;
  Memory memory_;
  Shared own_;
  Shared peer_;
  std::list<Region> regions_;
  std::vector<Lane> lanes_;
};

}  // namespace fabperf::example
