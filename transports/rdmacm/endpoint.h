#pragma once

#include "transports/rdmacm/manager.h"
#include "transports/verbs/data_path.h"

namespace fabperf::rdmacm {

/// RC queue pairs connected by the connection manager, on InfiniBand, RoCE and iWARP.
class Endpoint final : public verbs::DataPath {
 public:
  Endpoint(const Request& request, SetupMonitor& pulse);

  [[nodiscard]] static Json inventory();
  /// Returns once someone has tried to connect to this port through rdma_cm, and has been rejected.
  static void turn_away_caller(const Address& address, std::uint16_t port, SetupMonitor& pulse);

  [[nodiscard]] Json offer() const override;
  void agree(const Json& peer_offer) override;
  [[nodiscard]] Json create(const Shape& shape, const Memory& memory) override;
  void connect(const Json& peer_address) override;
  void disconnect() noexcept override;

  [[nodiscard]] Json describe() const override;
  [[nodiscard]] std::vector<int> event_fds() const override { return {context()->async_fd, manager_.fd()}; }
  void check_events() override;

 private:
  [[nodiscard]] Handle<rdma_cm_id> bound_id(const Address& address) const;
  void set_options(rdma_cm_id* id) const;
  void attach_queue_pair(std::uint32_t link, const Handle<rdma_cm_id>& id);
  void expect(rdma_cm_event_type type) const;
  void dial(std::uint32_t link, std::uint16_t peer_port);
  void answer_all();
  void answer(const Event& event);
  void check_chosen_path() const;

  Manager manager_;
  std::vector<Candidate> addresses_;
  Pairing pairing_;
  Handle<rdma_cm_id> listener_;
  std::vector<Handle<rdma_cm_id>> connections_;
};

}  // namespace fabperf::rdmacm
