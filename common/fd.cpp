#include "common/fd.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>

#include "common/error.h"

namespace fabperf {

void make_nonblocking(int fd) {
  const int flags = fcntl(fd, F_GETFL);
  if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) != 0) {
    throw call_error("making a descriptor non-blocking", errno);
  }
}

void wait_for(std::span<pollfd> fds, Deadline deadline) {
  const auto left = std::clamp<Duration>(deadline - Steady::now(), Duration(0), std::chrono::hours(1)).count();
  const timespec timeout{left / 1'000'000'000, left % 1'000'000'000};
  if (ppoll(fds.data(), fds.size(), &timeout, nullptr) < 0 && errno != EINTR) {
    throw call_error("waiting for input", errno);
  }
}

EventFd::EventFd() : fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!fd_) {
    throw call_error("creating an eventfd", errno);
  }
}

void EventFd::notify() const { eventfd_write(fd_.get(), 1); }

void EventFd::clear() const {
  eventfd_t count = 0;
  eventfd_read(fd_.get(), &count);
}

}  // namespace fabperf
