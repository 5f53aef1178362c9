#include "common/handle.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstdlib>

#include "common/error.h"

namespace fabperf {
namespace {

struct ReleaseFailures {
  const char* first = nullptr;
  int first_errno = 0;
  unsigned count = 0;
};

thread_local ReleaseFailures release_failures;

}  // namespace

int errno_of(int status) { return status == -1 && errno != 0 ? errno : std::abs(status); }

void note_release_failure(const char* what, int status) noexcept {
  if (release_failures.count++ == 0) {
    release_failures.first = what;
    release_failures.first_errno = errno_of(status);
  }
}

void check_releases() {
  if (const ReleaseFailures failures = std::exchange(release_failures, {}); failures.count != 0) {
    throw machine_error("release_failed",
                        fmt::format("releasing the {} failed: {} ({} releases failed in all)", failures.first,
                                    errno_text(failures.first_errno), failures.count),
                        "the kernel reclaims them when the process ends; its log (dmesg) may say why");
  }
}

}  // namespace fabperf
