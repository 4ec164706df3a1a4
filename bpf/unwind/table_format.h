// The layout of an unwind table, which the helper compiles and the BPF walker reads.
//
// A table is an array of 8-byte cells: a header, then buckets, rows and rules. Code is addressed by
// its offset in the file, which the walker gets from the mapping without knowing ELF.
//   bucket  32 bits: the number of rows before that kilobyte of code. One more ends the list.
//   row     32 bits: an offset within its bucket above the number of a rule. It holds until the
//           next row. Row 0 comes before the first bucket and has rule 0, which is UNWIND_NONE.
//   rule    struct unwind_rule. Each is stored once.
#pragma once

#include <linux/types.h>

#include "bpf/arch/unwind_registers.h"

#define UNWIND_BUCKET_BITS 10
#define UNWIND_RULE_BITS (32 - UNWIND_BUCKET_BITS)

struct unwind_header {
  __u32 first_bucket;  // the file offset where the code starts, in buckets
  __u32 buckets;
  __u32 rows_at;  // in cells
  __u32 rules_at;
};

#define UNWIND_HEADER_CELLS 2

// A program's text that has been copied to anonymous memory has no file offsets. It is addressed by
// this bit, plus the distance from where the table's code starts, rounded down to the alignment.
#define UNWIND_FROM_TEXT (1ULL << 62)
#define UNWIND_TEXT_ALIGNMENT 4096ULL

// How to find the canonical frame address (CFA): the stack pointer before the call.
enum unwind_kind {
  UNWIND_NONE,         // nothing is known, so try the frame pointer
  UNWIND_REGISTER,     // base + offset
  UNWIND_LOAD,         // the word at base + offset, plus addend: a realigned stack
  UNWIND_PLT,          // base + offset, and a word more from byte `addend` of a PLT stub
  UNWIND_SIGNAL,       // the kernel saved every register on the stack
  UNWIND_ROOT,         // there is no caller
  UNWIND_UNSUPPORTED,  // there is a caller, and no safe way to it
  // Go has changed stacks. These find the stack pointer that the function had before, and are then
  // like UNWIND_REGISTER.
  UNWIND_GO_C_CALL,        // the goroutine is saved at `addend` above the stack pointer
  UNWIND_GO_SYSTEM_STACK,  // the goroutine is at `addend` in the runtime's struct m
  UNWIND_GO_CALLBACK,      // C has called Go; the outer callback's place is at `addend`
  UNWIND_GO_FRAME_RECORD,  // it lies `addend` above the frame pointer
};

// Where a register of the caller is: at this distance from the CFA, a multiple of 8, or one of:
#define UNWIND_SAME 0
#define UNWIND_LOST 1
#define UNWIND_AT_FP 2

// The flags of a rule.
#define UNWIND_HAS_FRAME_RECORD 1    // at a call, the frame pointer points at the slot `fp`
#define UNWIND_SLOTS_NEAR_BASE 2     // distances are not from the CFA, but from the origin below
#define UNWIND_CFA_IS_LOWER_BOUND 4  // the frame's size is not known
#define UNWIND_IS_TRACED 8  // it is inferred from the code, so the return address is checked

// arm64 saves registers at the bottom of a frame, which may be too far from the CFA for 16 bits.
// Distances are then from this many bytes above `base`.
#define UNWIND_NEAR_BASE_ORIGIN 0x4000

struct unwind_rule {
  __s32 offset;
  __u8 kind;             // enum unwind_kind
  __u8 base;             // a register
  __u8 return_register;  // holds the return address; UNWIND_PC if that is at `return_address`
  __u8 flags;
  __s16 addend;
  __s16 return_address;
  __s16 fp;
  __s16 base_pointer;
};
