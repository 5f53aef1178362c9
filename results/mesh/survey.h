#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/json.h"

namespace fabperf::mesh {

/// One NIC of one rank. Its place in the list of ends is its place in the document's `machines`.
struct End {
  std::string name;  ///< "node7", or "node7:mlx5_2".
  std::string peer;  ///< Its rank's name: the host's, with "@N" where ranks share one.
  std::string host;
  std::string device;  ///< Empty where each pair chooses for itself.
  std::uint32_t rank = 0;
  Json machine = Json::object();
  Json counters = Json::object();  ///< How far its port's error counters rose, over all its pairs.
};

/// Two ends. The first initiates.
struct Pair {
  std::uint32_t from = 0;
  std::uint32_t to = 0;

  [[nodiscard]] std::uint32_t end(std::size_t role) const { return role == 0 ? from : to; }
  auto operator<=>(const Pair&) const = default;
};

/// What the diagnosis needs of one run of a pair.
struct Trial {
  Pair pair;
  std::vector<float> values;  ///< For each size: Gb/s, or the median latency in nanoseconds.
  std::shared_ptr<const Problem> problem;
  std::shared_ptr<const std::string> miss;  ///< The first missed mark, with its figures.
};

}  // namespace fabperf::mesh
