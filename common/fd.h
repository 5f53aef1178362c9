#pragma once

#include <poll.h>
#include <unistd.h>

#include <span>
#include <utility>

#include "common/clock.h"

namespace fabperf {

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd() {
    if (fd_ >= 0) {
      close(fd_);
    }
  }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

void make_nonblocking(int fd);

[[nodiscard]] inline pollfd readable(int fd) { return {fd, POLLIN, 0}; }

/// Sleeps until a descriptor is ready, a signal arrives or the deadline passes. Negative descriptors are skipped.
void wait_for(std::span<pollfd> fds, Deadline deadline);

/// Wakes a thread that is in wait_for. `notify` is safe in a signal handler.
class EventFd {
 public:
  EventFd();
  void notify() const;
  void clear() const;
  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  Fd fd_;
};

}  // namespace fabperf
