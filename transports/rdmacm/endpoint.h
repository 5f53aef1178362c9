#pragma once

#include "transports/rdmacm/event_channel.h"
#include "transports/verbs/data_path.h"

namespace fabperf::rdmacm {

/// RC queue pairs connected by the connection manager, on InfiniBand, RoCE and iWARP.
class Endpoint final : public verbs::DataPath {
 public:
  Endpoint(const Request& request, SetupMonitor& monitor);

  [[nodiscard]] static Json inventory();
  /// Listens on this rdma_cm port, rejects the first connection request, and returns.
  static void turn_away_caller(const Address& address, std::uint16_t port, SetupMonitor& monitor);

  [[nodiscard]] Json offer() const override;
  void agree(const Json& peer_offer) override;
  [[nodiscard]] Json create(const Shape& shape, const Memory& memory) override;
  void connect(const Json& peer_address) override;
  void disconnect() noexcept override;

  [[nodiscard]] Json describe() const override;
  [[nodiscard]] std::vector<int> event_fds() const override { return {context()->async_fd, channel_.fd()}; }
  void check_events() override;

 private:
  [[nodiscard]] Handle<rdma_cm_id> bound_id(const Address& address) const;
  void set_options(rdma_cm_id* id) const;
  void attach_queue_pair(std::uint32_t link, const Handle<rdma_cm_id>& id);
  void await_expected(rdma_cm_event_type type) const;
  void connect_link(std::uint32_t link, std::uint16_t peer_port);
  void accept_links();
  void accept_link(const Event& event);
  void check_chosen_path() const;

  EventChannel channel_;
  std::vector<Candidate> addresses_;
  Pairing pairing_;
  Handle<rdma_cm_id> listener_;
  std::vector<Handle<rdma_cm_id>> connections_;
};

}  // namespace fabperf::rdmacm
