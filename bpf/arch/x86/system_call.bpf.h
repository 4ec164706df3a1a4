// The system call in a task's saved registers, on x86-64.
#pragma once

#include "bpf/arch/task_stack.bpf.h"
#include "bpf/arch/x86/entry_stack.h"

#define USER_CODE_SEGMENT 0x33
#define TS_COMPAT 0x0002
#define INTERRUPTS_ENABLED 0x200
// x32 shares the 64-bit numbers below its own, and adds a bit to all.
#define X32_CALL_BIT 0x40000000
#define FIRST_X32_CALL 512
// Entry and exit code stays this close to the saved registers.
#define ENTRY_CODE_STACK_BYTES 256

struct task_struct___call {
  struct thread_info___call {
    __u32 status;
  } RELOCATED thread_info;
} RELOCATED;

// The kernel's struct pt_regs is laid out as the one in its headers.
#define SAVED_REGISTER(registers, name)                                                        \
  ({                                                                                           \
    __u64 value = 0;                                                                           \
    bpf_probe_read_kernel(&value, sizeof(value), &((const struct pt_regs*)(registers))->name); \
    value;                                                                                     \
  })

struct pt_regs___call {
  unsigned long orig_ax;
  unsigned long cs;
} RELOCATED;

// Every other way into the kernel leaves -1 for the number.
static __always_inline __u32 saved_system_call(struct task_struct* task) {
  __u32 number = 0;
  __u16 segment = 0;
  if (KERNEL_HAS_HELPER(task_pt_regs)) {
    const struct pt_regs___call* registers = (const void*)bpf_task_pt_regs(task);
    number = registers->orig_ax;
    segment = registers->cs;
  } else {
    const __u64 registers = user_registers_of(task);
    number = SAVED_REGISTER(registers, orig_rax);
    segment = SAVED_REGISTER(registers, cs);
  }
  // The mark goes with the call, not the program: 64-bit code can make 32-bit calls, and exec
  // changes the number and the mark together.
  if (FIELD((const struct task_struct___call*)task, thread_info.status) & TS_COMPAT) {
    return number < SYSTEM_CALL_NATIVE ? SYSTEM_CALL_32_BIT + number : SYSTEM_CALL_UNKNOWN;
  }
  // 32-bit code has no mark at the very start and end of a call. A program that the kernel is
  // starting has only zeros for registers, which would read as `read`.
  if (segment != USER_CODE_SEGMENT) return SYSTEM_CALL_UNKNOWN;
  if (number - X32_CALL_BIT < FIRST_X32_CALL) number -= X32_CALL_BIT;
  return number < SYSTEM_CALL_NATIVE ? SYSTEM_CALL_NATIVE + number : SYSTEM_CALL_UNKNOWN;
}

// False if an NMI may have come while the number's place held something else: the previous entry's
// number, or an exception's error code. Only the `syscall` instruction copies the pc to rcx.
static __always_inline bool is_system_call_current(const struct bpf_perf_event_data* ctx,
                                                   struct task_struct* task) {
  if (ctx->regs.eflags & INTERRUPTS_ENABLED) return true;
  const __u64 registers = user_registers_of(task);
  const __u64 sp = ctx->regs.rsp;
  if (!entry_has_saved_registers(sp, registers)) return false;
  return registers - sp > ENTRY_CODE_STACK_BYTES ||
         SAVED_REGISTER(registers, rcx) == SAVED_REGISTER(registers, rip);
}
