#pragma once

#include <optional>
#include <span>

#include "transports/endpoint.h"
#include "transports/verbs/setup/device.h"

// A queue pair's attributes: how each option is applied, and how it is read back.

namespace fabperf::verbs {

// perftest's timer codes and counts, so that the figures can be compared.
inline constexpr std::uint8_t default_ack_timeout = 14;  ///< 67 ms.
inline constexpr std::uint8_t default_retry_count = 7;
inline constexpr std::uint8_t default_min_rnr_timer = 12;  ///< 0.64 ms.
inline constexpr std::uint8_t rnr_retry_for_ever = 7;      ///< The supervisor's timeout catches a receiver that stops.

/// An option that sets a field of ibv_qp_attr.
struct PathOption {
  enum class Needs : std::uint8_t { nothing, grh, reliable_qp };

  const char* flag;
  const char* key;  ///< In the result's `settings`.
  std::optional<unsigned> Request::*wanted;
  Needs needs;
  unsigned (*read)(const ibv_qp_attr&);
  void (*apply)(ibv_qp_attr&, unsigned) = nullptr;  ///< Null if the two ends negotiate the value.
  /// The one-byte RDMA_OPTION_ID_* that sets it. With none, rdmacm refuses a value that the route did not give.
  std::optional<int> rdma_cm_option = std::nullopt;

  /// The value in `actual`, or nothing if the queue pair has no such field.
  [[nodiscard]] std::optional<unsigned> value(const Device& device, QpType type, const ibv_qp_attr& actual) const;
};

[[nodiscard]] std::span<const PathOption> path_options();

/// Whether the port or an option needs a global route header.
[[nodiscard]] bool needs_grh(const Device& device, const Request& request);

/// The attributes for all the changes of state, as far as they do not depend on the peer.
[[nodiscard]] ibv_qp_attr requested_attributes(const Device& device, const Request& request);

[[nodiscard]] ibv_qp_attr query_attributes(const Device& device, ibv_qp* qp);

/// Adds each path option's value to a result's `settings`.
void add_path_settings(Json& settings, const Device& device, QpType type, const ibv_qp_attr& actual);

// Each change of state takes from `attr` exactly the fields that this type of queue pair has.
void modify_to_init(ibv_qp* qp, QpType type, ibv_qp_attr attr);
void modify_to_rtr(ibv_qp* qp, QpType type, ibv_qp_attr attr, const Port& port);
void modify_to_rts(ibv_qp* qp, QpType type, ibv_qp_attr attr);

}  // namespace fabperf::verbs
