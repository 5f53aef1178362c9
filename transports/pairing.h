#pragma once

#include <vector>

#include "common/address.h"
#include "common/json_fwd.h"
#include "transports/operation.h"

namespace fabperf {

/// A GID or an IP address that one end could use for the data path.
struct Candidate {
  Address address;
  unsigned index = 0;         ///< In its owner's GID table or address list.
  unsigned roce_version = 0;  ///< 0 for a plain IP address.
  bool is_control = false;    ///< The control connection uses it, so it is known to work.
};

void to_json(Json& json, const Candidate& candidate);
void from_json(const Json& json, Candidate& candidate);

struct Pairing {
  Candidate own;
  Candidate peer;
};

/// The pair most likely to carry traffic. Both ends get the same answer. The two must match in RoCE version, family and
/// scope. The order of preference is: routable, RoCE v2, the control connection's addresses, IPv4, the longest prefix.
[[nodiscard]] Pairing pair_addresses(const std::vector<Candidate>& own, const std::vector<Candidate>& peer, Side side);

}  // namespace fabperf
