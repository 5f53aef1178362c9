#pragma once

#include "bench/protocol/perftest/records.h"
#include "common/fd.h"

namespace fabperf::perftest {

/// The first step of the handshake. It comes before the worker starts, because the answer decides the dialect.
[[nodiscard]] Version exchange_versions(const Fd& socket, bool is_client, Duration timeout);

}  // namespace fabperf::perftest
