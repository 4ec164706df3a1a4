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
