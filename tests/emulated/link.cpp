#include "tests/emulated/link.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <mutex>
#include <random>

#include "tests/emulated/process.h"
#include "tests/emulated/settings.h"

namespace emulated {
namespace {

struct Link {
  Link() {
    std::mt19937_64 random(1);
    std::normal_distribution<double> normal;
    // In mirrored pairs, so that the mean is exact.
    for (std::size_t index = 0; index < delays.size(); index += 2) {
      const double offset = normal(random) * settings().jitter_ns;
      delays.at(index) = settings().delay_ns + offset;
      delays.at(index + 1) = settings().delay_ns - offset;
    }
  }

  SpinLock lock;
  std::array<double, 4096> delays{};
  std::uint64_t requests = 0;
  double free_at = 0;
  double last_due = 0;
};

Link& the_link() {
  static Link link;
  return link;
}

}  // namespace

double now_ns() {
  // Counted from the first call, so that a double keeps fractions of a nanosecond.
  const auto read_clock = [] {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return now.tv_sec * 1'000'000'000 + now.tv_nsec;
  };
  static const auto start = read_clock();
  return static_cast<double>(read_clock() - start);
}

double schedule_on_link(double now, std::uint64_t bytes) {
  const Settings& given = settings();
  Link& link = the_link();
  const std::lock_guard locked(link.lock);
  const double delay = link.delays[link.requests++ % link.delays.size()];
  const double stall = link.requests == given.stall_at ? given.stall_ns : 0;
  link.free_at = std::max(link.free_at, now) + static_cast<double>(bytes) * 8 / given.gbps + stall;
  link.last_due = std::max(link.last_due, link.free_at + delay);
  return link.last_due;
}

void prepare_link() { the_link(); }

}  // namespace emulated
