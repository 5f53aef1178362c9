// Preloaded into the stock programs in the lab. perftest fits the cycle counter against gettimeofday, and reports
// zeroes or nothing if it is preempted between the two readings, as it often is in an emulator. This repeats such a
// reading, and changes no time.

#include <stddef.h>
#include <sys/time.h>
#include <time.h>

static unsigned long long cycles(void) {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
int gettimeofday(struct timeval* restrict time, void* restrict zone) {
  (void)zone;
  struct timespec now;
  unsigned long long before = 0;
  do {
    before = cycles();
    clock_gettime(CLOCK_REALTIME, &now);
  } while (cycles() - before > 300000);
  time->tv_sec = now.tv_sec;
  time->tv_usec = now.tv_nsec / 1000;
  return 0;
}
