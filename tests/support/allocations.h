#pragma once

#include <cstdint>

namespace fabperf::testing {

/// How often this thread has called operator new, outside any Uncounted.
std::uint64_t allocations();

/// For test doubles, whose allocations are not the product's.
class Uncounted {
 public:
  Uncounted();
  Uncounted(const Uncounted&) = delete;
  Uncounted& operator=(const Uncounted&) = delete;
  ~Uncounted();

 private:
  std::uint64_t before_;
};

}  // namespace fabperf::testing
