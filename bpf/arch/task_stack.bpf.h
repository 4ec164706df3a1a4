// Which stack a program runs on. Every architecture keeps the user's registers at the top of a
// task's kernel stack.
#pragma once

#include "bpf/common/tasks.bpf.h"

// The verifier allows no arithmetic between pointers, but does on a copy of their bytes.
static __always_inline __u64 address_of(const void* pointer) {
  __u64 address = 0;
  bpf_probe_read_kernel(&address, sizeof(address), &pointer);
  return address;
}

// The kernel builds a tracepoint's `ctx` on the stack that is in use.
static __always_inline bool runs_on_stack_of(const void* ctx, struct task_struct* task) {
  const __u64 here = address_of(ctx);
  return here >= address_of(scheduled(task)->stack) &&
         here <= address_of((const void*)bpf_task_pt_regs(task));
}
