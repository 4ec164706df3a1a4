// Tracers of the function that the `syscalls` workload spends its time in. For bpf_attach.
#include <linux/bpf.h>
// Needs the types above.
#include <bpf/bpf_helpers.h>

// The kernel lets only such programs attach with fexit.
char LICENSE[] SEC("license") = "GPL";

// The verifier checks a global function once, however often it is called.
__noinline int draw(void) {
  for (int i = 0; i < 1000; i++) bpf_get_prandom_u32();
  return 0;
}

// Costs next to nothing, but its trampoline is on the stack for as long as the function runs.
SEC("fexit/urandom_read_iter")
int cheap_fexit(void* context) { return 0; }

// These two spend more time in helpers than the traced function takes.
SEC("fexit/urandom_read_iter")
int costly_fexit(void* context) {
  for (int i = 0; i < 100; i++) draw();
  return 0;
}

SEC("kprobe/urandom_read_iter")
int costly_kprobe(void* context) {
  for (int i = 0; i < 100; i++) draw();
  return 0;
}

// Hides a part of every system call from BPF samplers, with interrupts on.
SEC("tracepoint/raw_syscalls/sys_exit")
int classic_tracepoint(void* context) { return draw(); }
