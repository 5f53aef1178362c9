#pragma once

#include "transports/verbs/data_path.h"
#include "transports/verbs/setup/capacity.h"

namespace fabperf::verbs {

/// Queue pairs connected by hand, on InfiniBand and RoCE.
class Endpoint final : public DataPath, public QpConnector {
 public:
  Endpoint(const Request& request, SetupMonitor& pulse);

  [[nodiscard]] static std::vector<Port> ports() { return usable_ports(); }
  [[nodiscard]] static Json inventory();
  static constexpr auto capacity = probe_capacity;

  [[nodiscard]] Json offer() const override;
  void agree(const Json& peer_offer) override;
  [[nodiscard]] Json create(const Shape& shape, const Memory& memory) override;
  void connect(const Json& peer_address) override;
  [[nodiscard]] Limits limits() const override;
  void disconnect() noexcept override { stop_queues(); }

  [[nodiscard]] QpConnector* qp_connector() override { return this; }
  [[nodiscard]] PortInfo port_info() const override;
  void select_gid(const std::vector<Candidate>& peer_gids) override;
  [[nodiscard]] std::vector<QpInfo> create_qps(const Shape& shape, const Memory& memory) override;
  void set_peer_port(const PortInfo& peer) override;
  void connect_qps(const std::vector<QpInfo>& peers) override;
  void attach_buffer(const QpInfo& peer) override { build_lanes({peer.address, peer.rkey}, {}); }

 private:
  [[nodiscard]] bool wants_global_route() const;
  [[nodiscard]] unsigned highest_mtu() const;
  [[nodiscard]] int mask_for(int connected, int reliable) const;
  void initialise(ibv_qp* queue_pair) const;
  void ready_to_receive(ibv_qp* queue_pair, std::uint32_t peer_number, std::uint32_t peer_sequence) const;
  void ready_to_send(ibv_qp* queue_pair) const;

  ibv_port_attr port_attributes_{};
  std::vector<Candidate> gids_;
  std::optional<Pairing> selected_gids_;
  std::uint32_t first_sequence_ = 0;
  ibv_mtu mtu_ = IBV_MTU_256;
  ibv_ah_attr route_{};
};

}  // namespace fabperf::verbs
