#include "bench/worker/backends.h"

#include "bench/worker/make_backend.h"
// Written by CMake from the fabperf_backend lines in transports/CMakeLists.txt.
#include "registered_backends.h"

namespace fabperf {

const std::vector<Backend>& backends() {
  static const std::vector<Backend> all{FABPERF_BACKENDS};
  return all;
}

}  // namespace fabperf
