#pragma once

#include <optional>
#include <vector>

#include "transports/endpoint.h"
#include "transports/libfabric/library.h"

namespace fabperf::libfabric {

/// What a provider offers for a request: one entry for each device and address.
struct Matches {
  std::vector<Info> entries;
  /// A read is carried out after the writes before it. Without that, only delivery completions prove a write.
  bool ordered = false;
};

/// Asks for only what the operation needs. Where nothing matches, the error says what would.
[[nodiscard]] Matches discover(const Request& request);

[[nodiscard]] bool has_provider(const std::string& provider);
[[nodiscard]] std::optional<Address> address_of(const fi_info& entry);
[[nodiscard]] const char* endpoint_type_of(const fi_info& entry);

/// Each provider with its endpoint types, devices and operations, for `fabperf devices`.
[[nodiscard]] Json list_providers();

}  // namespace fabperf::libfabric
