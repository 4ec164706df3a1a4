// Programs that spend time in their own code, and hold a kernel address. For bpf_attach.
#include <linux/bpf.h>
// Needs the types above.
#include <bpf/bpf_helpers.h>

// The kernel lets only such programs attach with fexit.
char LICENSE[] SEC("license") = "GPL";

volatile __u64 mixed = 1;

SEC("fexit/read_zero")
int mix_after_every_read_of_zero(void* context) {
#pragma nounroll
  for (int i = 0; i < 200; i++) mixed = mixed * 31 + 7;
  return (int)(bpf_get_prandom_u32() & 0U);
}

SEC("kprobe/urandom_read_iter")
int quiet_kprobe(void* context) { return 0; }

#ifdef __aarch64__
SEC("uprobe//lib/aarch64-linux-gnu/libc.so.6:getppid")
#else
SEC("uprobe//lib/x86_64-linux-gnu/libc.so.6:getppid")
#endif
int quiet_uprobe(void* context) { return 0; }

SEC("tracepoint/syscalls/sys_enter_getppid")
int quiet_tracepoint(void* context) { return 0; }

SEC("raw_tracepoint/task_rename")
int quiet_raw_tracepoint(void* context) { return 0; }

SEC("xdp")
int quiet_xdp(void* context) { return XDP_PASS; }

SEC("cgroup_skb/egress")
int quiet_egress(void* context) { return 1; }
