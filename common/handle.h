#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fabperf {

/// A library object. Each child keeps its parents alive, so no order of destruction can release a parent first.
template <class T>
using Handle = std::shared_ptr<T>;

using Parents = std::vector<std::shared_ptr<const void>>;

/// Destructors cannot throw, so a failed release is noted here and reported once the teardown is over.
void note_release_failure(const char* what, int status) noexcept;

/// Throws for the failures noted on this thread since the last call.
void check_releases();

/// Takes ownership. `release` returns 0, an errno of either sign, or -1 with errno set.
template <class T, class Release>
[[nodiscard]] Handle<T> own(T* object, const char* what, Release release, Parents parents = {}) {
  return Handle<T>(object, [what, release, parents = std::move(parents)](T* owned) mutable {
    if (const int status = release(owned); status != 0) {
      note_release_failure(what, status);
    }
    while (!parents.empty()) {
      parents.pop_back();
    }
  });
}

/// The positive errno for a status in any of the three conventions above.
[[nodiscard]] int errno_of(int status);

}  // namespace fabperf
