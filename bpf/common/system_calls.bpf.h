// The system call that a thread is in, as a value of bpf/common/thread.h.
#pragma once

#include "bpf/arch/arch.bpf.h"
#include "bpf/common/tasks.bpf.h"

// For a task whose saved registers are complete, such as one that is off its CPU.
static __always_inline __u32 system_call_of(struct task_struct* task) {
  const __u32 flags = FIELD(task, flags);
  if (flags & PF_NEVER_IN_USER_MODE) return SYSTEM_CALL_UNKNOWN;
  return flags & PF_SIGNALED ? SYSTEM_CALL_KILLED : saved_system_call(task);
}
