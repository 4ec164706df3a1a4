// Tracers of the function that the `syscalls` workload spends its time in. For bpf_attach.
#include <linux/bpf.h>
// Needs the types above.
#include <bpf/bpf_helpers.h>

// The kernel lets only such programs attach with fexit.
char LICENSE[] SEC("license") = "GPL";

static long draw(__u32 index, void* unused) {
  bpf_get_prandom_u32();
  return 0;
}

// Costs next to nothing, but its trampoline is on the stack for as long as the function runs.
SEC("fexit/urandom_read_iter")
int cheap_fexit(void* context) { return 0; }

// These two spend more time in helpers than the traced function takes.
SEC("fexit/urandom_read_iter")
int costly_fexit(void* context) {
  bpf_loop(100000, draw, 0, 0);
  return 0;
}

SEC("kprobe/urandom_read_iter")
int costly_kprobe(void* context) {
  bpf_loop(100000, draw, 0, 0);
  return 0;
}
