#pragma once

#include <cstdint>
#include <vector>

#include "transports/libfabric/domain.h"

// The connection handshake of MSG endpoints.

namespace fabperf::libfabric {

/// An address in the provider's own format.
using Name = std::vector<std::uint8_t>;

[[nodiscard]] Name address_name(fid* object);

void connect_links(Domain& domain, const fi_info& own, const Name& listener, const std::string& run_id,
                   SetupMonitor& monitor);
void accept_links(Domain& domain, fid_pep* listener, const std::string& run_id, SetupMonitor& monitor);

}  // namespace fabperf::libfabric
