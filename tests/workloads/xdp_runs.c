// xdp_runs
//
// Runs an XDP program that does nothing, for ever. The kernel reaches it through its dispatcher.
// Prints "ready" first.
#include "socket_filter.h"

int main(void) {
  const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = XDP_DROP},
                                  {.code = BPF_JMP | BPF_EXIT}};
  const int fd = bpf_prog_load(BPF_PROG_TYPE_XDP, "drop_all", "GPL", code, 2, NULL);
  if (fd < 0) die("bpf_prog_load");
  announce("ready");
  for (;;) run_filter(fd, 2000000000);
}
