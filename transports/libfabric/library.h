#pragma once

#include <rdma/fabric.h>

#include <string>

#include "common/handle.h"

namespace fabperf::libfabric {

/// The few functions that libfabric exports; the rest are inline calls through its objects. It is loaded on first
/// use, because loading it takes 0.2 s and some of its providers take over signals.
struct Library {
  [[nodiscard]] static const Library& get();

  decltype(&fi_getinfo) getinfo = nullptr;
  decltype(&fi_freeinfo) freeinfo = nullptr;
  decltype(&fi_dupinfo) dupinfo = nullptr;
  decltype(&fi_fabric) fabric = nullptr;
  const char* (*strerror)(int) = nullptr;
  std::uint32_t api_version = 0;  ///< The lower of the headers' and the library's.
  std::string version;
};

using Info = Handle<fi_info>;

/// Owns a list that the library allocated.
[[nodiscard]] Info own_info(fi_info* list);

[[nodiscard]] std::string error_text(long status);

/// Throws unless that many more can be opened. Providers report a lack of descriptors as almost anything.
void require_spare_descriptors(std::size_t count, const std::string& action);

/// Throws if a call returned a failure.
void check(long status, const std::string& action);

/// Calls `open(&object)`, and owns the result.
template <class T, class Open>
[[nodiscard]] Handle<T> open_object(const char* what, Parents parents, Open open) {
  T* object = nullptr;
  check(open(&object), std::string("opening a libfabric ") + what);
  return own(
      object, what, [](T* owned) { return fi_close(&owned->fid); }, std::move(parents));
}

}  // namespace fabperf::libfabric
