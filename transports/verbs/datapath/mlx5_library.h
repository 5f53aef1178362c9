#pragma once

#include <dlfcn.h>

namespace fabperf::verbs {

/// One of mlx5's own functions, or null. They are looked up, not linked: older releases lack some, and other NICs do
/// not need the library. Where an mlx5 device is open, libibverbs has loaded it.
template <class Function>
Function* mlx5_function(const char* name) {
  void* found = dlsym(RTLD_DEFAULT, name);
  if (void* library = found == nullptr ? dlopen("libmlx5.so.1", RTLD_NOW | RTLD_NOLOAD) : nullptr) {
    found = dlsym(library, name);
    dlclose(library);
  }
  return reinterpret_cast<Function*>(found);
}

}  // namespace fabperf::verbs
