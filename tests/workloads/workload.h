// What the workloads share: arguments, time and giving up.
#pragma once

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline void die(const char* what) {
  perror(what);
  exit(1);
}

static inline double argument(int argc, char** argv, int index, double otherwise) {
  return index < argc ? strtod(argv[index], NULL) : otherwise;
}

static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

// Zero seconds means for ever.
static inline double deadline_in(double seconds) {
  return seconds > 0 ? now() + seconds : INFINITY;
}

static inline void sleep_until(double when) {
  const struct timespec time = {(time_t)when, (long)((when - floor(when)) * 1e9)};
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

// Inlined, so that the samples fall in the caller. About a millisecond.
static inline __attribute__((always_inline)) void burn(void) {
  for (volatile int i = 0; i < 500000; i++) {
  }
}

// Tells the test that the work has begun.
static inline void announce(const char* line) {
  puts(line);
  fflush(stdout);
}
