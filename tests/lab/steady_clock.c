// Preloaded into the stock programs in the lab. perftest fits the cycle counter against gettimeofday, and reports
// zeroes or nothing if it is preempted between the two readings. In an emulator gettimeofday is a slow system call,
// which makes that common, so this one reads the counter instead. With UNSTEADY_CLOCK set, it spoils every fit.

#include <stdlib.h>
#include <sys/time.h>
#include <time.h>

static double cycles(void) {
#if defined(__x86_64__)
  return (double)__builtin_ia32_rdtsc();
#else
  return (double)clock();  // The lab does not run here.
#endif
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double cycles_per_us;
static int is_unsteady;

__attribute__((constructor)) static void calibrate(void) {
  is_unsteady = getenv("UNSTEADY_CLOCK") != NULL;  // NOLINT(concurrency-mt-unsafe): there is one thread so far.
  const double first_us = microseconds();
  const double first = cycles();
  nanosleep(&(struct timespec){0, 20000000}, NULL);
  cycles_per_us = (cycles() - first) / (microseconds() - first_us);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
int gettimeofday(struct timeval* restrict time, void* restrict zone) {
  (void)zone;
  static long long readings;
  static long long leaps_us;
  leaps_us += is_unsteady ? (++readings % 7) * 10000 : 0;
  const long long now_us = (long long)(cycles() / cycles_per_us) + leaps_us;
  time->tv_sec = now_us / 1000000;
  time->tv_usec = now_us % 1000000;
  return 0;
}
