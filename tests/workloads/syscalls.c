// syscalls [SECONDS]
//
// Spends nearly all its time in the kernel, below main -> read_random -> read(2) of /dev/urandom.
// Prints "ready" first.
#include <fcntl.h>
#include <unistd.h>

#include "workload.h"

void read_random(int fd) {
  static char block[1 << 16];
  if (read(fd, block, sizeof block) < 0) die("read");
}

int main(int argc, char** argv) {
  const double deadline = deadline_in(argument(argc, argv, 1, 0));
  const int fd = open("/dev/urandom", O_RDONLY);
  if (fd < 0) die("/dev/urandom");
  announce("ready");
  while (now() < deadline) read_random(fd);
  return 0;
}
