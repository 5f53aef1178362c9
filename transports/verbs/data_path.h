#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "transports/endpoint.h"
#include "transports/verbs/datapath/extended_lane.h"
#include "transports/verbs/datapath/general_lane.h"
#include "transports/verbs/setup/device.h"
#include "transports/verbs/setup/registration.h"

namespace fabperf::verbs {

/// Everything about queue pairs except how they are connected: the base of the verbs and rdmacm endpoints.
class DataPath : public fabperf::Endpoint {
 public:
  [[nodiscard]] Json keys() const override;
  void attach(const Json& peer_keys) override;

  [[nodiscard]] Limits limits() const override;
  [[nodiscard]] Traits traits() const override;
  [[nodiscard]] Location location() const override { return location_of(port()); }
  [[nodiscard]] Json describe() const override;
  [[nodiscard]] std::uint32_t inline_bytes() const override { return shape_.inline_bytes; }
  [[nodiscard]] std::shared_ptr<void> register_spare(const std::shared_ptr<Buffer>& buffer) override;
  [[nodiscard]] bool writes_in_order() const override;
  [[nodiscard]] Json settings() const override;
  [[nodiscard]] Json wiring(std::size_t links) const override;
  [[nodiscard]] std::optional<ConnectedQps> connected_qps(std::size_t links) const override;
  [[nodiscard]] std::vector<int> event_fds() const override { return {context_->async_fd}; }
  void check_events() override;

  template <class Visit>
  void with_lane(std::size_t index, Visit visit) {
    if (is_varied()) {
      visit(varied_lanes_.at(index));
    } else if (extended_) {
      visit(lanes_.at(index));
    } else {
      visit(static_cast<Lane&>(lanes_.at(index)));
    }
  }

 protected:
  /// The InfiniBand timer codes that perftest uses, so that figures compare: 67 ms, 7 tries, 0.64 ms.
  [[nodiscard]] std::uint8_t ack_timeout() const { return static_cast<std::uint8_t>(request_.qp_timeout.value_or(14)); }
  [[nodiscard]] std::uint8_t retry_count() const { return static_cast<std::uint8_t>(request_.retries.value_or(7)); }
  static constexpr std::uint8_t min_rnr_timer = 12;
  /// For ever. A receiver that never comes is the supervisor's deadline to catch.
  static constexpr std::uint8_t rnr_retry_count = 7;

  struct ReadDepths {
    std::uint8_t outgoing = 0;
    std::uint8_t incoming = 0;
  };

  /// Returns null with errno set when it cannot make the queue pair.
  using MakeQueuePair = std::function<Handle<ibv_qp>(ibv_qp_init_attr_ex&, Parents)>;

  DataPath(const Request& request, SetupMonitor& pulse);

  /// Takes the open device, and refuses an operation that it lacks.
  void adopt(Handle<ibv_context> context);
  [[nodiscard]] DeviceOffer device_offer() const;
  /// Checks that the peer is on the same fabric, and sets the read depths.
  void set_peer_device(const DeviceOffer& peer);
  // The same two, as JSON.
  [[nodiscard]] Json offer_device() const;
  void agree_device(const Json& peer_offer);
  /// The address and rkey of Memory::exposed.
  [[nodiscard]] Region exposed_region() const;
  void build_lanes(Region peer_exposed, Region peer_mailboxes);
  /// Builds the protection domain, the memory regions and the completion queues.
  void create_queues(const Shape& shape, const Memory& memory);
  void create_queue_pair(std::uint32_t link, const MakeQueuePair& make);
  /// Datagram queue pairs are not connected, so each request names its way.
  void address_datagrams(const ibv_ah_attr& route, ibv_mtu mtu, std::vector<std::uint32_t> peer_numbers);
  /// Moves each queue pair to the error state, and reads the flushed completions.
  void stop_queues() noexcept;

  [[nodiscard]] const Request& request() const { return request_; }
  [[nodiscard]] SetupMonitor& pulse() const { return pulse_; }
  [[nodiscard]] const Port& port() const { return choice_.port; }
  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] const std::vector<Handle<ibv_qp>>& queue_pairs() const { return queue_pairs_; }
  [[nodiscard]] ReadDepths read_depths() const { return read_depths_; }
  /// The rights that the peer needs over this end's queue pairs.
  [[nodiscard]] unsigned remote_access() const;

 private:
  [[nodiscard]] bool supports(Op op) const;
  [[nodiscard]] unsigned exposed_access() const;
  [[nodiscard]] unsigned mailbox_access() const;
  [[nodiscard]] bool is_varied() const;
  void check_abilities() const;
  [[nodiscard]] Registration register_buffer(const std::shared_ptr<Buffer>& buffer, MemoryKind::Type type,
                                             unsigned access) const;
  [[nodiscard]] Handle<ibv_srq> create_shared_queue(std::uint32_t entries) const;
  [[nodiscard]] std::uint32_t receive_pieces() const {
    return request_.pieces + (request_.qp_type == QpType::ud ? 1 : 0);
  }
  [[nodiscard]] Handle<ibv_qp> try_queue_pair(std::uint32_t link, const MakeQueuePair& make);
  [[nodiscard]] Handle<ibv_qp> find_first_queue_pair(std::uint32_t link, const MakeQueuePair& make);
  [[nodiscard]] Handle<ibv_cq> create_completion_queue(std::uint32_t entries) const;
  [[nodiscard]] ibv_qp_attr read_back(std::size_t link = 0) const;

  Request request_;
  SetupMonitor& pulse_;
  PortChoice choice_;
  ibv_device_attr device_{};
  ibv_port_attr port_attributes_{};
  ReadDepths read_depths_;
  Shape shape_;
  bool extended_ = false;
  std::uint64_t lane_bytes_ = 0;
  Region peer_exposed_;

  Handle<ibv_context> context_;
  Handle<ibv_pd> domain_;
  Registration local_;
  Registration exposed_;
  Registration mailboxes_;
  ibv_qp_attr datagram_path_{};
  Handle<ibv_ah> datagram_route_;
  std::vector<std::uint32_t> peer_numbers_;
  std::vector<Handle<ibv_srq>> shared_queues_;
  std::vector<Handle<ibv_cq>> completion_queues_;
  std::vector<std::size_t> lane_of_link_;
  bool has_queue_pair_ = false;
  std::vector<Handle<ibv_qp>> queue_pairs_;
  std::vector<ExtendedLane> lanes_;
  std::vector<GeneralLane> varied_lanes_;
};

}  // namespace fabperf::verbs
