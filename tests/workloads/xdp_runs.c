// xdp_runs
//
// Runs an XDP program that does nothing, for ever. The kernel reaches it through its dispatcher.
// Prints "ready" first.
#include <sched.h>

#include "socket_filter.h"

int main(void) {
  const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = XDP_DROP},
                                  {.code = BPF_JMP | BPF_EXIT}};
  const int fd = bpf_prog_load(BPF_PROG_TYPE_XDP, "drop_all", "GPL", code, 2, NULL);
  if (fd < 0) die("bpf_prog_load");
  // An attached program stays in the dispatcher between runs. The device is this process's own.
  const int loopback = 1;
  if (unshare(CLONE_NEWNET) != 0) die("unshare");
  if (bpf_link_create(fd, loopback, BPF_XDP, NULL) < 0) die("bpf_link_create");
  announce("ready");
  // A preemptible kernel stays in one RCU read section for a whole run, so a long one is a stall.
  for (;;) run_filter(fd, 500000);
}
