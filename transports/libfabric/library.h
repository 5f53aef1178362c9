#pragma once

#include <rdma/fabric.h>

#include <string>

#include "common/error.h"
#include "common/handle.h"
#include "transports/quirks.h"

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
  std::uint32_t api_version = 0;  ///< What fi_getinfo is asked for.
  std::string version;
};

using Info = Handle<fi_info>;

/// Owns a list that the library allocated.
[[nodiscard]] Info own_info(fi_info* list);

[[nodiscard]] inline bool has_quirk(const fi_info& entry, Quirk quirk) {
  const fi_fabric_attr& fabric = *entry.fabric_attr;
  return quirk_value(ProviderId{fabric.prov_name, fabric.name == nullptr ? "" : fabric.name, fabric.prov_version},
                     quirk) != 0;
}

// A status may have either sign.
[[nodiscard]] std::string error_text(long status);
/// The same error with the status as its errno, unless the status is one of libfabric's own codes.
[[nodiscard]] Error with_status(const Error& error, long status);

/// Throws unless `count` more file descriptors can be opened. Providers report a lack of them with almost any code.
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
