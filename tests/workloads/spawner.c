// spawner PER_SECOND COMMAND...
//
// Prints "ready", then runs COMMAND PER_SECOND times a second, one at a time, for ever.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const double interval = 1 / argument(argc, argv, 1, 1);
  announce("ready");
  const double start = now();
  for (long done = 0;; done++) {
    sleep_until(start + (double)done * interval);
    pid_t child = 0;
    if (posix_spawnp(&child, argv[2], NULL, NULL, argv + 2, environ) != 0) die(argv[2]);
    waitpid(child, NULL, 0);
  }
}
