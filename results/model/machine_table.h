#pragma once

#include <map>
#include <string>

#include "common/json.h"

namespace fabperf {

/// The distinct ends of a run whose cases do not all have the same two.
class MachineTable {
 public:
  /// Descriptions that differ only in where threads and buffers went are one end.
  [[nodiscard]] std::size_t index_of(const Json& machine);
  [[nodiscard]] const Json& all() const { return machines_; }

 private:
  Json machines_ = Json::array();
  std::map<std::string, std::size_t> known_;
};

}  // namespace fabperf
