// counter_hog CPU
//
// Takes every counter of one CPU with pinned events, prints "ready", and waits to be killed.
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workload.h"

int main(int argc, char** argv) {
  const struct perf_event_attr attributes = {.type = PERF_TYPE_HARDWARE,
                                             .size = sizeof(attributes),
                                             .config = PERF_COUNT_HW_CPU_CYCLES,
                                             .pinned = 1};
  const int cpu = (int)argument(argc, argv, 1, 0);
  // More than any PMU has. Those that find no counter stay open, and count nothing.
  for (int i = 0; i < 40; i++) {
    if (syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, 0) < 0) die("perf_event_open");
  }
  announce("ready");
  pause();
  return 0;
}
