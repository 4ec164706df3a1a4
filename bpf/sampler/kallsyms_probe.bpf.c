// Finds out whether kallsyms lists variables. It is never attached, only test-run.

#include "bpf/common/kernel_types.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// Returns 0 if kallsyms lists variables, ENOENT if it does not, and otherwise another errno.
SEC("syscall")
int kheat_probe(void* unused) {
  const char variable[] = "jiffies";
  __u64 address = 0;
  return -bpf_kallsyms_lookup_name(variable, sizeof(variable), 0, &address);
}
