// What the tracer of waits and the walkers of runtimes know about a task on x86-64.
#pragma once

#include "bpf/arch/task_stack.bpf.h"

struct pt_regs___kernel {
  unsigned long orig_ax;
  unsigned long ip;
} RELOCATED;

static __always_inline const struct pt_regs___kernel* user_registers(struct task_struct* task) {
  return (const void*)user_registers_of(task);
}

static __always_inline __u64 user_address_of(struct task_struct* task) {
  return BPF_CORE_READ(user_registers(task), ip);
}

struct task_struct___x86 {
  struct {
    unsigned long fsbase;
  } thread;
} RELOCATED;

static __always_inline __u64 thread_pointer_of(const struct task_struct* task) {
  return FIELD((const struct task_struct___x86*)task, thread.fsbase);
}

// The target of the direct call that ends at this address, or 0. The bytes may only look like one,
// so the daemon checks that a function starts there.
static __always_inline __u64 function_called_before(__u64 return_address) {
  struct __attribute__((packed)) {
    __u8 opcode;
    __s32 distance;
  } call = {};
  bpf_probe_read_kernel(&call, sizeof(call), (const void*)(return_address - sizeof(call)));
  return call.opcode == 0xe8 ? return_address + call.distance : 0;
}

// Whether this program runs in an interrupt, and so not on behalf of the current task. Not every
// kernel lets BPF read preempt_count, so this goes by the stack that `ctx` is on. An interrupt of
// kernel code runs on a stack of its own. An interrupt of user code runs on the task's stack, but
// leaves -1 for the system call number. A page fault does too, and so counts as an interrupt.
static __always_inline bool runs_in_interrupt(const void* ctx, struct task_struct* task) {
  if (FIELD(task, pid) == 0 || !runs_on_stack_of(ctx, task)) return true;
  return has_user_side(task) && (long)BPF_CORE_READ(user_registers(task), orig_ax) == -1;
}
