// Keeps the samples of a new BPF program or trampoline apart from its address's last tenant.

#include "bpf/control.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

SEC("fentry/bpf_ksym_add")
int kheat_bpf_load(void* ctx) {
  kernel_code_changed();
  return 0;
}
