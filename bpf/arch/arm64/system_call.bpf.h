// The system call in a task's saved registers, on arm64.
#pragma once

#include "bpf/arch/task_stack.bpf.h"

#define SYSTEM_CALL_NONE (-1)
#define AARCH32_EXECVE 11
#define PSTATE_AARCH32 0x10

struct pt_regs___call {
  __s32 syscallno;
} RELOCATED;

// SYSTEM_CALL_NONE after every other way into the kernel.
static __always_inline __s32 system_call_number(struct task_struct* task) {
  const struct pt_regs___call* registers = (const void*)user_registers_of(task);
  return BPF_CORE_READ(registers, syscallno);
}

// A program that the kernel is starting has the number 0, so io_setup is left to the stack. So are
// the calls of 32-bit programs, whose numbers are not in this architecture's headers.
static __always_inline __u32 saved_system_call(struct task_struct* task) {
  const struct user_pt_regs* registers = (const void*)user_registers_of(task);
  __u64 state = 0;
  bpf_probe_read_kernel(&state, sizeof(state), &registers->pstate);
  const __u32 number = system_call_number(task);
  __u64 x8 = number;
  // exec sets up the new program's registers, and keeps the number. So a 32-bit execve would read
  // as listxattr, whose number is also in x8.
  if (number == AARCH32_EXECVE) bpf_probe_read_kernel(&x8, sizeof(x8), &registers->regs[8]);
  if (x8 != number || number == 0 || number >= SYSTEM_CALL_NATIVE || (state & PSTATE_AARCH32)) {
    return SYSTEM_CALL_UNKNOWN;
  }
  return SYSTEM_CALL_NATIVE + number;
}

// Entry code masks even pseudo-NMIs until it has saved the registers.
static __always_inline bool is_system_call_current(const struct bpf_perf_event_data* ctx,
                                                   struct task_struct* task) {
  return true;
}
