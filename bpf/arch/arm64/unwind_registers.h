// DWARF's numbers for the registers of arm64.
#pragma once

#define UNWIND_BASE_POINTER 19
#define UNWIND_GOROUTINE 28  // x28
#define UNWIND_FP 29
#define UNWIND_LR 30  // the link register, in which a call leaves the return address
#define UNWIND_SP 31
#define UNWIND_PC 32

#define UNWIND_SAVED_WORDS 34
#define UNWIND_HAS_LINK_REGISTER 1
#define GO_DEPTH_FROM_GOROUTINE 8
#define UNWIND_MISREADS_SWITCH 1
