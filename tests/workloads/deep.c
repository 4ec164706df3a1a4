// deep SECONDS
//
// Burns under 200 frames that differ each time, so that no two stacks share much. Prints "ready",
// and starts a second later, when its symbols can have been read.
#include <unistd.h>

#include "workload.h"

extern void (*const steps[64])(int);
static unsigned long state = 88172645463325252;
static volatile long sink;

#define STEP(n)                               \
  void step##n(int depth) {                   \
    state ^= state << 13;                     \
    state ^= state >> 7;                      \
    state ^= state << 17;                     \
    if (depth > 0) {                          \
      steps[state & 63](depth - 1);           \
    } else {                                  \
      for (int i = 0; i < 20000; i++) sink++; \
    }                                         \
  }
#define NAME(n) step##n,
#define EIGHT(X, a) X(a##0) X(a##1) X(a##2) X(a##3) X(a##4) X(a##5) X(a##6) X(a##7)
#define ALL(X) \
  EIGHT(X, 1) EIGHT(X, 2) EIGHT(X, 3) EIGHT(X, 4) EIGHT(X, 5) EIGHT(X, 6) EIGHT(X, 7) EIGHT(X, 8)
ALL(STEP)
void (*const steps[64])(int) = {ALL(NAME)};

int main(int argc, char** argv) {
  announce("ready");
  sleep(1);
  const double end = deadline_in(argument(argc, argv, 1, 7));
  while (now() < end) step10(200);
  return 0;
}
