// DWARF's numbers for the registers that an unwind table follows. Each architecture defines:
//
//   UNWIND_SP            the stack pointer
//   UNWIND_FP            the frame pointer
//   UNWIND_BASE_POINTER  the other callee-saved register from which code may locate its frame
//   UNWIND_PC            the program counter; every general register has a lower number
#pragma once

#if defined(__x86_64__)
#include "bpf/arch/x86/unwind_registers.h"
#else
#error "bpf/arch/ has no folder for this architecture"
#endif
