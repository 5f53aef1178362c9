#pragma once

#include <nlohmann/json_fwd.hpp>

namespace fabperf {

/// Keys keep their order, because people read these documents too.
using Json = nlohmann::ordered_json;

}  // namespace fabperf
