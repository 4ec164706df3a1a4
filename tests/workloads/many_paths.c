// many_paths SECONDS
//
// Burns at the end of one of 32,768 call paths after another for SECONDS, prints "hot", and then
// burns in main -> hot_caller -> hot_leaf for ever.
#include "workload.h"

enum { kDepth = 15 };

void descend(unsigned path, int depth);

void go_left(unsigned path, int depth) { descend(path, depth); }

void go_right(unsigned path, int depth) { descend(path, depth); }

void descend(unsigned path, int depth) {
  if (depth == 0) {
    for (volatile int i = 0; i < 20000; i++) {
    }
  } else {
    (path & 1 ? go_left : go_right)(path >> 1, depth - 1);
  }
}

void hot_leaf(void) { burn(); }

void hot_caller(void) {
  for (;;) hot_leaf();
}

int main(int argc, char** argv) {
  const double deadline = deadline_in(argument(argc, argv, 1, 0));
  for (unsigned path = 0; now() < deadline; path++) descend(path, kDepth);
  announce("hot");
  hot_caller();
}
