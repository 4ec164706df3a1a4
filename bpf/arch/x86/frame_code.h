// What an x86-64 instruction does to the flow of control, and to rsp and rbp. The walker and the
// helper's table compiler both go by this where call frame information is missing.
#pragma once

#include "bpf/arch/x86/instruction.h"

// As instructions number them.
#define X86_RSP 4
#define X86_RBP 5

enum x86_action {
  X86_GOES_ON,
  X86_CALLS,  // `amount` is the distance, or 0 if the call is indirect
  X86_RETURNS,
  X86_JUMPS,
  X86_MAY_JUMP,
  X86_JUMPS_BY_REGISTER,
  X86_TRAPS,
  // The rest go on to the next instruction.
  X86_MOVES_SP,  // rsp += amount
  X86_SETS_SP,   // rsp = rbp + amount
  X86_LOSES_SP,  // any other change
  X86_SETS_FP,   // rbp = rsp + amount
  X86_LOSES_FP,
  X86_PUSHES_FP,
  X86_POPS_FP,
  X86_STORES_FP,  // at rsp + amount
  X86_LOADS_FP,
  X86_LEAVES,
};

struct x86_effect {
  __u32 action;  // enum x86_action
  __s32 amount;  // a branch counts from the instruction's end
};

// The general registers that each opcode names and writes:
//   r  the register in ModRM    m  its other operand    x  both    o  the one in the opcode
// In capitals, that is a byte.
static const char x86_destinations[X86_TABLE_SIZE] =
    "MmRr....MmRr....MmRr....MmRr...."   // 00
    "MmRr....MmRr....MmRr............"   // 20
    "........................oooooooo"   // 40
    "...r.....r.r...................."   // 60
    "Mm.m..XxMmRrmr.moooooooo........"   // 80
    "................OOOOOOOOoooooooo"   // a0
    "Mm....Mm........MmMm............"   // c0
    "......................Mm......Mm"   // e0
    "..rr............................"   // 0f 00
    "............rr.................."   // 0f 20
    "rrrrrrrrrrrrrrrrr..............."   // 0f 40
    "..............................m."   // 0f 60
    "................MMMMMMMMMMMMMMMM"   // 0f 80
    "....mm.....mmm.rMmrmrrrrr.mmrrrr"   // 0f a0
    "Xx...r.moooooooo.......r........"   // 0f c0
    "................................";  // 0f e0

X86_FUNCTION __u32 x86_register(const struct x86_instruction* in) {
  return x86_operation(in) | (in->rex & X86_REX_R) << 1;
}

X86_FUNCTION __u32 x86_low_register(const struct x86_instruction* in, __u8 bits) {
  return (bits & 7) | (in->rex & X86_REX_B) << 3;
}

X86_FUNCTION char x86_destination(const struct x86_instruction* in) {
  const __u8 opcode = in->opcode;
  if (in->map == X86_MAP_PLAIN) {
    const __u32 operation = x86_operation(in);
    if ((opcode & 0xfc) == 0x80 && operation == 7) return '.';      // cmp
    if ((opcode & 0xfe) == 0xf6 && operation / 2 != 1) return '.';  // all but not and neg
    if (opcode == 0xff && operation >= 2) return '.';               // call, jmp and push
    return x86_destinations[opcode];
  }
  if (in->map == X86_MAP_0F) {
    if ((opcode == 0x7e && in->repeats) || (opcode == 0xba && x86_operation(in) == 4)) return '.';
    return x86_destinations[256 + opcode];
  }
  if (in->map == X86_MAP_0F38) return opcode >= 0xf0 && opcode != 0xf3 ? 'r' : '.';
  if (in->map != X86_MAP_0F3A) return '.';
  if (opcode == 0xf0) return 'r';              // rorx
  return (opcode & 0xfc) == 0x14 ? 'm' : '.';  // pextrb and the like
}

// A bit for each register. Those that an instruction only implies are left out.
X86_FUNCTION __u32 x86_written_registers(const struct x86_instruction* in) {
  const char letter = x86_destination(in);
  const char place = (char)(letter | 0x20);
  __u32 written = 0;
  if (place == 'r' || place == 'x') written = 1U << x86_register(in);
  if ((place == 'm' || place == 'x') && in->modrm >= 0xc0) {
    written |= 1U << x86_low_register(in, in->modrm);
  }
  if (place == 'o') written = 1U << x86_low_register(in, in->opcode);
  // blsr and mulx write the register in their prefix.
  if (in->map == X86_MAP_0F38 && (in->opcode == 0xf3 || in->opcode == 0xf6)) {
    written |= 1U << (in->operand & 15);
  }
  // Without REX, the bytes 4 to 7 are ah, ch, dh and bh.
  return letter != place && in->rex == 0 ? (written | written >> 4) & 15 : written;
}

// Whether the operand in ModRM is memory at this register plus a constant.
X86_FUNCTION bool x86_is_based_on(const struct x86_instruction* in, __u32 base) {
  if (in->modrm >= 0xc0 || in->short_address || in->rex & X86_REX_B) return false;
  if (base == X86_RBP) return (in->modrm & 7) == X86_RBP && in->modrm >= 0x40;
  return (in->modrm & 7) == X86_RSP && (in->sib & 0x3f) == 0x24 && !(in->rex & X86_REX_X);
}

// For mov, lea, add and sub of 64 bits. X86_GOES_ON if they do nothing that prologues do.
X86_FUNCTION enum x86_action x86_wide_action(const struct x86_instruction* in) {
  const __u8 opcode = in->opcode;
  if (opcode == 0x81 || opcode == 0x83) {
    return (in->modrm == 0xc4 || in->modrm == 0xec) && !(in->rex & X86_REX_B) ? X86_MOVES_SP
                                                                              : X86_GOES_ON;
  }
  if ((opcode != 0x89 && opcode != 0x8b && opcode != 0x8d) || in->rex & (X86_REX_R | X86_REX_B)) {
    return X86_GOES_ON;
  }
  if (in->modrm == 0xe5) return opcode == 0x89 ? X86_SETS_FP : X86_SETS_SP;
  if (in->modrm == 0xec) return opcode == 0x89 ? X86_SETS_SP : X86_SETS_FP;
  if (x86_operation(in) == X86_RBP && x86_is_based_on(in, X86_RSP)) {
    if (opcode == 0x8d) return X86_SETS_FP;
    return opcode == 0x89 ? X86_STORES_FP : X86_LOADS_FP;
  }
  if (opcode != 0x8d || x86_operation(in) != X86_RSP) return X86_GOES_ON;
  if (x86_is_based_on(in, X86_RSP)) return X86_MOVES_SP;
  return x86_is_based_on(in, X86_RBP) ? X86_SETS_SP : X86_GOES_ON;
}

// -8 for a push, 8 for a pop, and otherwise 0.
X86_FUNCTION __s32 x86_popped_bytes(const struct x86_instruction* in) {
  const __u8 opcode = in->opcode;
  if ((opcode & 0xf0) == 0x50) return opcode & 8 ? 8 : -8;
  if (opcode == 0x8f || opcode == 0x9d) return 8;
  const bool pushes = opcode == 0x68 || opcode == 0x6a || opcode == 0x9c;
  return pushes || (opcode == 0xff && x86_operation(in) == 6) ? -8 : 0;
}

X86_FUNCTION enum x86_action x86_flow_of(const struct x86_instruction* in) {
  const __u8 opcode = in->opcode;
  if (in->size == 0) return X86_TRAPS;
  if (in->map != X86_MAP_PLAIN) {
    if (in->form == 'R') return X86_MAY_JUMP;
    const bool is_undefined = opcode == 0x0b || opcode == 0xb9 || opcode == 0xff;
    return in->map == X86_MAP_0F && is_undefined ? X86_TRAPS : X86_GOES_ON;
  }
  if (opcode == 0xe8 || (opcode == 0xff && x86_operation(in) == 2)) return X86_CALLS;
  if (opcode == 0xe9 || opcode == 0xeb) return X86_JUMPS;
  if (in->form == 'r') return X86_MAY_JUMP;
  if (opcode == 0xff && x86_operation(in) == 4) return X86_JUMPS_BY_REGISTER;
  if (opcode == 0xc2 || opcode == 0xc3) return X86_RETURNS;
  // Zeros, hlt, enter, the far returns, int3 and iret.
  const bool stops = (opcode == 0 && in->modrm == 0) || opcode == 0xf4 ||
                     (opcode >= 0xc8 && opcode <= 0xcf && opcode != 0xc9 && opcode != 0xcd);
  return stops ? X86_TRAPS : X86_GOES_ON;
}

// `written` is what x86_written_registers() gives.
X86_FUNCTION void x86_find_effect(const __u8* code, const struct x86_instruction* in, __u32 written,
                                  struct x86_effect* effect) {
  effect->action = x86_flow_of(in);
  effect->amount = (__s32)x86_immediate(code, in);
  if (effect->action != X86_GOES_ON) return;
  const bool is_plain = in->map == X86_MAP_PLAIN;
  const __s32 popped = is_plain ? x86_popped_bytes(in) : 0;
  if (is_plain && in->rex & X86_REX_W) effect->action = x86_wide_action(in);
  if (effect->action != X86_GOES_ON) {
    if (in->opcode >= 0x89) effect->amount = (__s32)x86_displacement(code, in);
    if (in->opcode < 0x89 && in->modrm == 0xec) effect->amount = (__s32)(0U - effect->amount);
  } else if (is_plain && in->opcode == 0xc9) {
    effect->action = X86_LEAVES;
  } else if (written & 1U << X86_RSP || (popped != 0 && in->short_operand)) {
    effect->action = X86_LOSES_SP;
  } else if (written & 1U << X86_RBP) {
    effect->action = popped > 0 ? X86_POPS_FP : X86_LOSES_FP;
  } else if (popped != 0) {
    effect->action = in->opcode == 0x55 && !(in->rex & X86_REX_B) ? X86_PUSHES_FP : X86_MOVES_SP;
    effect->amount = popped;
  }
}

// Whether the last of these eight bytes can be the last of a call.
X86_FUNCTION bool x86_ends_with_call(__u64 bytes) {
  // The direct call, and then those through a register or memory, by their size: 2, 3, 4, 6 and 7.
  return (bytes >> 24 & 0xff) == 0xe8 || (bytes >> 48 & 0x38ff) == 0x10ff ||
         (bytes >> 40 & 0xb8ff) == 0x10ff || (bytes >> 32 & 0xffff) == 0x54ff ||
         (bytes >> 16 & 0x78ff) == 0x10ff || (bytes >> 8 & 0x7fff) == 0x14ff;
}
