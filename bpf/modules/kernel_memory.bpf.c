// Reads kernel memory for the daemon, without /proc/kcore. It is never attached, only test-run.

#include "bpf/modules/kernel_memory.h"
#include "bpf/common/kernel_types.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

char buffer[KERNEL_READ_BYTES] = {};

// Takes an address and a length. Returns 0 if `buffer` now holds those bytes.
SEC("raw_tp")
int kheat_read(struct bpf_raw_tracepoint_args* ctx) {
  const __u64 length = ctx->args[1];
  if (length > sizeof(buffer)) return 1;
  return bpf_probe_read_kernel(buffer, length, (const void*)ctx->args[0]) != 0;
}
