// What the tracer of waits and the walkers of runtimes know about a task on arm64.
#pragma once

#include "bpf/arch/arm64/calls.bpf.h"
#include "bpf/arch/task_stack.bpf.h"

static __always_inline __u64 user_address_of(struct task_struct* task) {
  const struct user_pt_regs* registers = (const void*)user_registers_of(task);
  __u64 address = 0;
  bpf_probe_read_kernel(&address, sizeof(address), &registers->pc);
  return address;
}

// Whether this program runs in an interrupt, and so not on behalf of the current task. Hard and
// soft interrupts run on the CPU's own stack, whatever they interrupt.
static __always_inline bool runs_in_interrupt(const void* ctx, struct task_struct* task) {
  return FIELD(task, pid) == 0 || !runs_on_stack_of(ctx, task);
}

struct task_struct___tls {
  struct {
    struct {
      unsigned long tp_value;
    } uw;
  } thread;
} RELOCATED;

// As of the task's last context switch. A program's first thread sets it without the kernel.
static __always_inline __u64 thread_pointer_of(const struct task_struct* task) {
  return FIELD((const struct task_struct___tls*)task, thread.uw.tp_value);
}
