#include "transports/capabilities.h"

#include <algorithm>
#include <array>

#include "transports/quirks.h"

namespace fabperf {
namespace {

constexpr std::string_view rdma_core = "libibverbs-dev librdmacm-dev";

constexpr std::array<Capabilities, 3> capability_table{{
    {.name = "verbs", .uses_libibverbs = true, .connects_qps_itself = true, .packages = rdma_core},
    {.name = "rdmacm", .uses_libibverbs = true, .needs_rdma_cm = true, .packages = rdma_core},
    {.name = "libfabric", .takes_qp_options = false, .has_providers = true, .packages = "libfabric1 libfabric-dev"},
}};

}  // namespace

Capabilities capabilities_of(std::string_view transport) {
  const auto* const row = std::ranges::find(capability_table, transport, &Capabilities::name);
  return row == capability_table.end() ? Capabilities{} : *row;
}

std::vector<std::string> backend_names() { return {FABPERF_BACKEND_NAMES}; }

bool uses_libibverbs(std::string_view transport, std::string_view provider) {
  return capabilities_of(transport).uses_libibverbs || provider_has(provider, Quirk::runs_over_verbs);
}

bool needs_rdma_cm(std::string_view transport, std::string_view provider) {
  return capabilities_of(transport).needs_rdma_cm || provider_has(provider, Quirk::runs_over_verbs);
}

}  // namespace fabperf
