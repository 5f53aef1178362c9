#pragma once

#include <optional>

#include "common/clock.h"
#include "common/json.h"

namespace fabperf::mesh {

/// How rank 0 reaches every rank's agent, its own included. docs/protocol.md lists the messages.
class RankChannel {
 public:
  virtual ~RankChannel() = default;

  [[nodiscard]] virtual std::uint32_t ranks() const = 0;
  virtual void send(std::uint32_t rank, Json message) = 0;
  /// The next message, which has its rank under "from". Nothing comes after the deadline or a stop request.
  [[nodiscard]] virtual std::optional<Json> receive(Deadline deadline) = 0;
};

/// How often each side speaks when it has nothing to say.
[[nodiscard]] inline Duration heartbeat_period(Duration timeout) {
  return std::min<Duration>(timeout / 4, std::chrono::seconds(5));
}

/// For what `--timeout` was not meant for: a large job starting, or rank 0 saving a large result.
[[nodiscard]] inline Duration long_patience(Duration timeout) {
  return std::max<Duration>(10 * timeout, std::chrono::minutes(1));
}

}  // namespace fabperf::mesh
