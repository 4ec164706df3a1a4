// Tells from the stack pointer whether an NMI hit the kernel on its way in from user code.
#pragma once

#include <linux/types.h>
#include <stdbool.h>

// The stacks of tasks and of interrupts lie between these, with four or five levels of page tables.
// The stacks on which exceptions arrive lie in the CPU entry area.
#define KERNEL_MEMORY_START 0xff00000000000000ULL
#define CPU_ENTRY_AREA_START 0xfffffe0000000000ULL
// From the start of a task's struct pt_regs to the top of its stack, with FRED's padding.
#define SAVED_REGISTERS_REACH (21 * 8 + 16)

// Whether the registers at `saved_at`, the top of the task's stack, are those of the entry that is
// under way. Until the entry code has stored them all and moved below them, they are the previous
// entry's. `sp` is then the user's, a scratch value, in the entry area, or among those registers.
// The last instructions on the way out look the same.
static inline bool entry_has_saved_registers(__u64 sp, __u64 saved_at) {
  if (sp < KERNEL_MEMORY_START || sp >= CPU_ENTRY_AREA_START) return false;
  return sp <= saved_at || sp > saved_at + SAVED_REGISTERS_REACH;
}
