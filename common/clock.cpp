#include "common/clock.h"

#include <cmath>
#include <ctime>
#include <fstream>
#include <limits>
#include <thread>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace fabperf {
namespace {

bool counter_is_invariant() {
#if defined(__x86_64__)
  unsigned unused = 0;
  unsigned edx = 0;
  constexpr unsigned invariant_tsc = 1U << 8U;
  // The kernel removes the TSC from this list if it drifts.
  std::string sources;
  std::getline(std::ifstream("/sys/devices/system/clocksource/clocksource0/available_clocksource"), sources);
  return __get_cpuid(0x80000007, &unused, &unused, &unused, &edx) != 0 && (edx & invariant_tsc) != 0 &&
         sources.find("tsc") != std::string::npos;
#elif defined(__aarch64__)
  return true;
#else
  return false;
#endif
}

}  // namespace

const Clock& Clock::get() {
  static const Clock clock;
  return clock;
}

Clock::Clock() : uses_counter_(counter_is_invariant()) {
  if (uses_counter_) {
    const double tick = counter_tick_ns();
    ns_per_tick_ = static_cast<std::uint64_t>(std::llround(tick * one));
    ticks_per_ns_ = static_cast<std::uint64_t>(std::llround(one / tick));
  }
}

std::uint64_t Clock::raw_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  return static_cast<std::uint64_t>(now.tv_sec) * 1'000'000'000 + static_cast<std::uint64_t>(now.tv_nsec);
}

double Clock::counter_tick_ns() {
  struct Reading {
    std::uint64_t ticks = 0;
    std::uint64_t ns = 0;
    std::uint64_t spread = std::numeric_limits<std::uint64_t>::max();
  };
  // The fastest of several tries, so that an interrupt between the two clocks cannot skew the rate.
  const auto read_both = [] {
    Reading best;
    for (int attempt = 0; attempt < 32; ++attempt) {
      const std::uint64_t before = read_counter();
      const std::uint64_t ns = raw_ns();
      const std::uint64_t spread = read_counter() - before;
      if (spread < best.spread) {
        best = {before + spread / 2, ns, spread};
      }
    }
    return best;
  };
  // Each reading is good to some tens of nanoseconds, which over 2 ms is a few parts in 100,000.
  const Reading first = read_both();
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  const Reading last = read_both();
  return static_cast<double>(last.ns - first.ns) / static_cast<double>(last.ticks - first.ticks);
}

std::string_view Clock::name() const { return uses_counter_ ? "cycle_counter" : "monotonic_raw"; }

double Clock::tick_ns() const { return static_cast<double>(ns_per_tick_) / one; }

}  // namespace fabperf
