// DWARF's numbers for the registers of x86-64.
#pragma once

#define UNWIND_BASE_POINTER 3  // rbx
#define UNWIND_FP 6            // rbp
#define UNWIND_SP 7            // rsp
#define UNWIND_GOROUTINE 14    // r14
#define UNWIND_PC 16           // rip

#define UNWIND_SAVED_WORDS 21
#define UNWIND_HAS_LINK_REGISTER 0
#define GO_DEPTH_FROM_GOROUTINE (-8)
#define UNWIND_MISREADS_SWITCH 0
