// empty_sampler HZ SECONDS
//
// The least that a BPF profiler can cost: an event on each CPU, with a program that does nothing.
#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workload.h"

int open_event(__u32 type, __u64 config, __u64 frequency, int cpu) {
  struct perf_event_attr event = {
      .type = type, .size = sizeof event, .config = config, .sample_freq = frequency, .freq = 1};
  return (int)syscall(SYS_perf_event_open, &event, -1, cpu, -1, 0);
}

int main(int argc, char** argv) {
  const __u64 frequency = (__u64)argument(argc, argv, 1, 99);
  const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                  {.code = BPF_JMP | BPF_EXIT}};
  const int program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "empty", "GPL", code, 2, NULL);
  if (program < 0) die("bpf_prog_load");
  for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++) {
    int event = open_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, frequency, cpu);
    if (event < 0) event = open_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, frequency, cpu);
    if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program) != 0) die("perf event");
  }
  sleep_until(now() + argument(argc, argv, 2, 1));
  return 0;
}
