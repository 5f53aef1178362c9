#pragma once

namespace fabperf {

/// For products and sums of squares that must stay exact.
using Wide = __uint128_t;

}  // namespace fabperf
