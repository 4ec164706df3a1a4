// ticks SECONDS HZ
//
// Spins as a thread called "ticking", with a timer of its own at HZ, and prints how often that
// fired. A host that holds up an emulated CPU costs this timer the same ticks as a sampler's.
#include <signal.h>
#include <sys/prctl.h>

#include "workload.h"

static volatile sig_atomic_t ticks;

static void count_tick(int number) {
  (void)number;
  ticks++;
}

int main(int argc, char** argv) {
  const struct timespec period = {0, (long)(1e9 / argument(argc, argv, 2, 99))};
  const struct itimerspec schedule = {period, period};
  timer_t timer;
  signal(SIGALRM, count_tick);
  if (timer_create(CLOCK_MONOTONIC, NULL, &timer) != 0) die("timer_create");
  const double end = now() + argument(argc, argv, 1, 1);
  prctl(PR_SET_NAME, "ticking");
  if (timer_settime(timer, 0, &schedule, NULL) != 0) die("timer_settime");
  while (now() < end) burn();
  const int counted = ticks;
  prctl(PR_SET_NAME, "ticks");
  printf("%d\n", counted);
  return 0;
}
