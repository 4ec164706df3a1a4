// What an arm64 instruction does to the flow of control and to sp, x29 and x30. The walker and the
// helper's table compiler both go by this where call frame information is missing.
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include "bpf/arch/arm64/unwind_registers.h"

#define A64_FUNCTION static inline __attribute__((always_inline))

#define A64_SVC 0xd4000001U
// mov x8, #139; svc #0: a return from a signal handler.
#define A64_SIGRETURN 0xd4000001d2801168ULL

A64_FUNCTION __u32 a64_field(__u32 code, __u32 lowest, __u32 width) {
  return (code >> lowest) & ((1U << width) - 1);
}

A64_FUNCTION __s64 a64_signed_field(__u32 code, __u32 lowest, __u32 width) {
  return (__s64)((__u64)code << (64 - lowest - width)) >> (64 - width);
}

enum a64_flow {
  A64_GOES_ON,
  A64_CALLS,
  A64_RETURNS,  // to x30
  A64_JUMPS,
  A64_MAY_JUMP,
  A64_JUMPS_BY_REGISTER,
  A64_TRAPS,
};

A64_FUNCTION enum a64_flow a64_flow_of(__u32 code) {
  if ((code & 0xfc000000) == 0x14000000) return A64_JUMPS;
  if ((code & 0xfc000000) == 0x94000000 || (code & 0xfeff0000) == 0xd63f0000) return A64_CALLS;
  if ((code & 0xff000000) == 0x54000000 || (code & 0x7c000000) == 0x34000000) return A64_MAY_JUMP;
  // ret, then retaa and retab.
  if (code == 0xd65f03c0 || (code & 0xfffffbff) == 0xd65f0bff) return A64_RETURNS;
  if ((code & 0xfe000000) == 0xd6000000) return A64_JUMPS_BY_REGISTER;
  // udf and brk.
  return code >> 16 == 0 || (code & 0xffe0001f) == 0xd4200000 ? A64_TRAPS : A64_GOES_ON;
}

// In bytes, for A64_JUMPS and A64_MAY_JUMP.
A64_FUNCTION __s64 a64_jump_distance(__u32 code) {
  if ((code & 0x7c000000) == 0x14000000) return a64_signed_field(code, 0, 26) * 4;
  if ((code & 0x7e000000) == 0x36000000) return a64_signed_field(code, 5, 14) * 4;
  return a64_signed_field(code, 5, 19) * 4;
}

// add or sub of a constant, in 64 bits and without flags. `mov` to or from sp is one too.
A64_FUNCTION bool a64_adds_constant(__u32 code, __u32 to, __u32 from) {
  return (code & 0xbf8003ff) == (0x91000000 | from << 5 | to);
}

A64_FUNCTION __s64 a64_added_constant(__u32 code) {
  const __s64 size = (__s64)a64_field(code, 10, 12) << (a64_field(code, 22, 1) * 12);
  return a64_field(code, 30, 1) != 0 ? -size : size;
}

A64_FUNCTION bool a64_is_pair(__u32 code) { return (code & 0x3a000000) == 0x28000000; }

// Whether a load or store changes its base register.
A64_FUNCTION bool a64_writes_back(__u32 code) {
  if (a64_is_pair(code) || (code & 0xbe000000) == 0x0c000000) return a64_field(code, 23, 1) != 0;
  return (code & 0x3b200400) == 0x38000400;
}

// Whether it loads or stores all of this general register, at a constant distance from its base.
A64_FUNCTION bool a64_transfers(__u32 code, __u32 number) {
  if ((code & 0xfe000000) == 0xa8000000) {
    return a64_field(code, 0, 5) == number || a64_field(code, 10, 5) == number;
  }
  const bool is_single = (code & 0xff800000) == 0xf9000000 || (code & 0xffa00000) == 0xf8000000;
  return is_single && a64_field(code, 0, 5) == number;
}

A64_FUNCTION bool a64_stores(__u32 code, __u32 number) {
  return a64_transfers(code, number) && a64_field(code, 22, 1) == 0;
}

A64_FUNCTION bool a64_loads(__u32 code, __u32 number) {
  return a64_transfers(code, number) && a64_field(code, 22, 1) != 0;
}

A64_FUNCTION bool a64_may_change_sp(__u32 code) {
  if (a64_writes_back(code)) return a64_field(code, 5, 5) == UNWIND_SP;
  // Only these write to sp, where others write to the zero register: add and sub of a constant or
  // an extended register, logic with a constant, and addvl. None that sets flags does.
  return a64_field(code, 0, 5) == UNWIND_SP &&
         ((code & 0x3f000000) == 0x11000000 || (code & 0x3fe00000) == 0x0b200000 ||
          ((code & 0x1f800000) == 0x12000000 && a64_field(code, 29, 2) != 3) ||
          (code & 0xffa0f000) == 0x04205000);
}

// For x29 and x30. Calls, and the signing of x30, do not count. It errs towards true.
A64_FUNCTION bool a64_may_change(__u32 code, __u32 number) {
  const bool is_first = a64_field(code, 0, 5) == number;
  if ((code & 0x1c000000) == 0x14000000) return is_first && (code & 0xffe00000) == 0xd5200000;
  if ((code & 0x0e000000) == 0x0e000000) {
    // Of the vector instructions, only conversions and moves reach a general register.
    return is_first && ((code & 0x5f20fc00) == 0x1e200000 || (code & 0x5f200000) == 0x1e000000 ||
                        (code & 0xbfe0ec00) == 0x0e002c00);
  }
  if ((code & 0x0a000000) != 0x08000000) return is_first;
  if (a64_writes_back(code) && a64_field(code, 5, 5) == number) return true;
  if (a64_field(code, 26, 1) != 0) return false;
  const bool is_second = a64_field(code, 10, 5) == number;
  if (a64_is_pair(code)) return a64_field(code, 22, 1) != 0 && (is_first || is_second);
  if ((code & 0x3f000000) == 0x08000000) {
    return is_first || is_second || a64_field(code, 16, 5) == number;  // exclusive accesses
  }
  const bool is_store = (code & 0x3ec00000) == 0x38000000 && (code & 0x01200c00) != 0x00200000;
  return is_first && !is_store;
}
