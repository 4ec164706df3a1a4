// DWARF's numbers for the registers that an unwind table follows. Each architecture defines:
//
//   UNWIND_SP            the stack pointer
//   UNWIND_FP            the frame pointer
//   UNWIND_BASE_POINTER  the other callee-saved register from which code may locate its frame
//   UNWIND_GOROUTINE     where Go keeps the running goroutine
//   UNWIND_PC            the program counter; every general register has a lower number
//
// and these facts:
//
//   UNWIND_SAVED_WORDS        the size of the user's registers, as the kernel saves them
//   UNWIND_HAS_LINK_REGISTER  1 if a call leaves the return address in a register
//   GO_DEPTH_FROM_GOROUTINE   where asmcgocall saves a stack's depth, from its goroutine
//   UNWIND_MISREADS_SWITCH    1 if the kernel's user walk can read the next task's memory
#pragma once

#if defined(__x86_64__)
#include "bpf/arch/x86/unwind_registers.h"
#elif defined(__aarch64__)
#include "bpf/arch/arm64/unwind_registers.h"
#else
#error "bpf/arch/ has no folder for this architecture"
#endif
