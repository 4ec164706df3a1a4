// yields left|right
//
// Gives up the CPU over and over, below main -> left or right -> yield_once, in a thread of that
// name. Without address randomisation, two of these keep different callers at the same addresses.
// Prints "ready" first.
#include <sched.h>
#include <sys/prctl.h>

#include "workload.h"

void yield_once(void) { sched_yield(); }

void left(void) { yield_once(); }

void right(void) { yield_once(); }

int main(int argc, char** argv) {
  const int is_left = argc > 1 && argv[1][0] == 'l';
  prctl(PR_SET_NAME, is_left ? "left" : "right");
  announce("ready");
  for (;;) is_left ? left() : right();
}
