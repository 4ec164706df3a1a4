// fork_storm PROCESSES SECONDS
//
// Each of so many processes forks and waits for a child, again and again.
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

int main(int argc, char** argv) {
  const double end = deadline_in(argument(argc, argv, 2, 0));
  for (int left = (int)argument(argc, argv, 1, 1); left > 0; left--) {
    if (fork() != 0) continue;
    while (now() < end && fork() != 0) wait(NULL);
    _exit(0);
  }
  while (wait(NULL) > 0) {
  }
}
