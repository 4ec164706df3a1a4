// spin [SECONDS [THREAD_NAME...]]
//
// Burns in main -> spin_outer -> spin_leaf, for ever if SECONDS is 0 or absent. Given names, it
// burns in one thread of each name instead. Prints "ready" first.
#include <pthread.h>
#include <sys/prctl.h>

#include "workload.h"

static double deadline;

void spin_leaf(void) { burn(); }

void spin_outer(void) {
  while (now() < deadline) spin_leaf();
}

void* spin_thread(void* name) {
  prctl(PR_SET_NAME, name);
  spin_outer();
  return NULL;
}

int main(int argc, char** argv) {
  deadline = deadline_in(argument(argc, argv, 1, 0));
  pthread_t threads[argc];
  for (int i = 2; i < argc; i++) {
    if (pthread_create(&threads[i], NULL, spin_thread, argv[i]) != 0) die("pthread_create");
  }
  announce("ready");
  if (argc <= 2) spin_outer();
  for (int i = 2; i < argc; i++) pthread_join(threads[i], NULL);
  return 0;
}
