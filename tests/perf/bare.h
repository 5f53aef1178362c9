#pragma once

// The bare loops exit as soon as they are timed, so they leave their clean-up to the kernel.

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline void require(int holds, const char* doing) {
  if (__builtin_expect(!holds, 0)) {
    perror(doing);
    exit(1);
  }
}

static inline long number(const char* text) {
  const long value = strtol(text, NULL, 10);
  require(value > 0, text);
  return value;
}

static inline double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
