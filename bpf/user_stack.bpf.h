// Walks the current task's user stack, whether the sample hit user or kernel code.
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/user_stack.h"

struct user_stack {
  __u32 depth;
  __u32 end;  // enum user_stack_end
  // Samples that differ in this never share a row. It changes with the process's mappings.
  __u64 epoch;
  __u64 frames[USER_STACK_DEPTH];  // leaf first; entries past `depth` may hold anything
};

// Called only for tasks that have a user side. `stack` is per-CPU map memory.
static __always_inline void walk_user_stack(struct bpf_perf_event_data* ctx,
                                            struct task_struct* task, struct user_stack* stack) {
  const long bytes = bpf_get_stack(ctx, stack->frames, sizeof(stack->frames), BPF_F_USER_STACK);
  stack->depth = bytes > 0 ? bytes / sizeof(__u64) : 0;
  stack->end = USER_STACK_FRAME_POINTERS;
  stack->epoch = task->mm->exec_vm;
}
