// bpf_churn RESIDENT PER_SECOND [COUNT]
//
// Keeps RESIDENT trivial BPF programs loaded, prints "ready", and then loads and closes one more
// PER_SECOND times a second (0: as fast as it can), COUNT times or for ever.
#include <sys/resource.h>

#include "socket_filter.h"

int main(int argc, char** argv) {
  const int resident = (int)argument(argc, argv, 1, 0);
  const double rate = argument(argc, argv, 2, 50);
  const double count = argument(argc, argv, 3, INFINITY);
  const struct rlimit files = {resident + 64, resident + 64};
  if (setrlimit(RLIMIT_NOFILE, &files) != 0) die("setrlimit");
  for (int i = 0; i < resident; i++) load_filter("resident", 0);
  announce("ready");
  const double start = now();
  for (long done = 0; (double)done < count; done++) {
    if (rate > 0) sleep_until(start + (double)done / rate);
    close(load_filter("passing", 0));
  }
  return 0;
}
