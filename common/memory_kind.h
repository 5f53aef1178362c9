#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fabperf {

struct MemoryKind {
  enum Type : std::uint8_t { host, huge, odp, null, cuda, rocm };

  Type type = host;
  std::optional<unsigned> gpu;  ///< Empty for the one nearest the NIC.

  /// "host", "huge", "odp", "null", "cuda:0", "rocm:auto".
  [[nodiscard]] static MemoryKind parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool is_gpu() const { return type == cuda || type == rocm; }
  /// Whether the CPU may read the payload, as it must in order to send it inline or to poll it for arrival.
  [[nodiscard]] bool is_readable() const { return !is_gpu() && type != null; }
};

}  // namespace fabperf
