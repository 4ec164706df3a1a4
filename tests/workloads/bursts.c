// bursts WORK_MS REST_MS
//
// Works and rests in turn, for ever. Each rest is from half to one and a half times REST_MS, so
// that the work is in step with no sampler. Prints "ready" first.
#include "workload.h"

void burst(double seconds) {
  for (const double end = now() + seconds; now() < end;) {
    for (volatile int i = 0; i < 2000; i++) {
    }
  }
}

int main(int argc, char** argv) {
  const double work = argument(argc, argv, 1, 10) / 1000;
  const double rest = argument(argc, argv, 2, 90) / 1000;
  announce("ready");
  for (;;) {
    burst(work);
    if (rest > 0) sleep_until(now() + rest * (0.5 + drand48()));
  }
}
