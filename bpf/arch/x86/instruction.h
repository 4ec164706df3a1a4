// Splits an x86-64 instruction into its parts. The walker, the helper's table compiler and the
// collector share this. It takes two stages, so that BPF's verifier can check each by itself.
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define X86_FUNCTION static inline __attribute__((always_inline))

// A letter for each opcode of two maps. With only one NUL after them, clang would put the table in
// a section for strings, which bpftool or the kernel refuses.
#define X86_TABLE_SIZE (2 * 256 + 2)

#define X86_LONGEST_INSTRUCTION 15
// How many bytes must be readable from the start of an instruction.
#define X86_READ_AHEAD 24

#define X86_REX 0x40
#define X86_REX_W 8
#define X86_REX_R 4
#define X86_REX_X 2
#define X86_REX_B 1

enum x86_opcode_map { X86_MAP_PLAIN, X86_MAP_0F, X86_MAP_0F38, X86_MAP_0F3A };

struct x86_instruction {
  __u8 size;  // 0 if the bytes are no instruction
  __u8 map;   // enum x86_opcode_map, or a higher number from a vector prefix
  __u8 opcode;
  __u8 form;     // a letter of x86_forms
  __u8 rex;      // R and B also come from a vector prefix
  __u8 operand;  // the register that a VEX prefix adds
  __u8 modrm, sib;
  __u8 short_operand, short_address, repeats;
  __u8 displacement_size, immediate_size;  // they end the instruction, in this order
};

// What follows each opcode:
//   .  nothing         m  ModRM              x  not an instruction
//   b  8 bits          B  ModRM and 8 bits   f  ModRM, and 8 bits for TEST
//   z  16 or 32 bits   Z  ModRM and those    F  ModRM, and those for TEST
//   w  16 bits         v  16, 32 or 64 bits  e  24 bits
//   r  8-bit branch    R  32-bit branch      o  an address
//   p  the opcode, since this is a prefix
static const char x86_forms[X86_TABLE_SIZE] =
    "mmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxx"   // 00
    "mmmmbzpxmmmmbzpxmmmmbzpxmmmmbzpx"   // 20
    "pppppppppppppppp................"   // 40
    "xxxmppppzZbB....rrrrrrrrrrrrrrrr"   // 60
    "BZxBmmmmmmmmmmmm..........x....."   // 80
    "oooo....bz......bbbbbbbbvvvvvvvv"   // a0
    "BBw.xxBZe.w..bx.mmmmxxx.mmmmmmmm"   // c0
    "rrrrbbbbRRxr....p.pp..fF......mm"   // e0
    "mmmmx.....x.xm.Bmmmmmmmmmmmmmmmm"   // 0f 00
    "mmmmxxxxmmmmmmmm......x.xxxxxxxx"   // 0f 20
    "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"   // 0f 40
    "mmmmmmmmmmmmmmmmBBBBmmm.mmxxmmmm"   // 0f 60
    "RRRRRRRRRRRRRRRRmmmmmmmmmmmmmmmm"   // 0f 80
    "...mBmmm...mBmmmmmmmmmmmmmBmmmmm"   // 0f a0
    "mmBmBBBm........mmmmmmmmmmmmmmmm"   // 0f c0
    "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm";  // 0f e0

// An index that wraps belongs to an instruction that is too long, and so is refused.
X86_FUNCTION __u8 x86_byte(const __u8* code, __u64 at) {
  __asm__("" : "+r"(at));  // keeps the bound below where the verifier sees it
  return code[at % 16];
}

X86_FUNCTION __u8 x86_take(const __u8* code, struct x86_instruction* in) {
  return x86_byte(code, in->size++);
}

// VEX and EVEX. Their first byte has been taken.
X86_FUNCTION void x86_read_vector_opcode(const __u8* code, struct x86_instruction* in) {
  const bool is_short = in->opcode == 0xc5;
  const __u8 first = x86_take(code, in);
  const __u8 second = is_short ? first : x86_take(code, in);
  in->map = is_short ? X86_MAP_0F : first & (in->opcode == 0x62 ? 7 : 31);
  in->rex = (in->rex & X86_REX_W) | X86_REX | ((first ^ 0xff) >> 5 & (is_short ? X86_REX_R : 7));
  in->operand = (second ^ 0xff) >> 3 & 15;
  in->repeats = (second & 3) == 2;
  in->size += in->opcode == 0x62;
  in->opcode = x86_take(code, in);
  if (in->map != X86_MAP_0F) {
    in->form = in->map == X86_MAP_0F3A ? 'B' : 'm';
  } else if (in->opcode == 0x77) {  // vzeroupper
    in->form = '.';
  } else {
    in->form = x86_forms[256 + in->opcode] == 'B' ? 'B' : 'm';
  }
}

// The first stage. `in` is all zeros.
X86_FUNCTION void x86_read_opcode(const __u8* code, struct x86_instruction* in) {
  for (int i = 0; i < X86_LONGEST_INSTRUCTION; i++) {
    in->opcode = x86_take(code, in);
    in->form = x86_forms[in->opcode];
    if (in->form != 'p') break;
    in->rex = (in->opcode & 0xf0) == X86_REX ? in->opcode : 0;  // it counts only as the last
    in->short_operand |= in->opcode == 0x66;
    in->short_address |= in->opcode == 0x67;
    in->repeats |= in->opcode == 0xf3;
  }
  if (in->opcode == 0xc4 || in->opcode == 0xc5 || in->opcode == 0x62) {
    x86_read_vector_opcode(code, in);
  } else if (in->opcode == 0x0f) {
    in->map = X86_MAP_0F;
    in->opcode = x86_take(code, in);
    in->form = x86_forms[256 + in->opcode];
    if (in->opcode != 0x38 && in->opcode != 0x3a) return;
    in->map = in->opcode == 0x38 ? X86_MAP_0F38 : X86_MAP_0F3A;
    in->form = in->opcode == 0x38 ? 'm' : 'B';
    in->opcode = x86_take(code, in);
  }
}

// The middle bits of ModRM, which tell apart the operations that share an opcode.
X86_FUNCTION __u32 x86_operation(const struct x86_instruction* in) { return in->modrm >> 3 & 7; }

X86_FUNCTION __u8 x86_immediate_size(const struct x86_instruction* in) {
  const __u8 form = in->form;
  if (form == 'm' || form == '.' || form == 'o') return 0;
  if (form == 'b' || form == 'B' || form == 'r') return 1;
  if (form == 'R') return 4;
  if (form == 'w' || form == 'e') return form == 'w' ? 2 : 3;
  if ((form == 'f' || form == 'F') && x86_operation(in) >= 2) return 0;
  if (form == 'f') return 1;
  if (in->rex & X86_REX_W) return form == 'v' ? 8 : 4;
  return in->short_operand ? 2 : 4;
}

// The second stage.
X86_FUNCTION void x86_read_operands(const __u8* code, struct x86_instruction* in) {
  const __u8 form = in->form;
  if (form == 'm' || form == 'B' || form == 'Z' || form == 'f' || form == 'F') {
    in->modrm = x86_take(code, in);
    const __u8 mode = in->modrm >> 6;
    __u8 base = in->modrm & 7;
    if (mode != 3 && base == 4) {
      in->sib = x86_take(code, in);
      base = in->sib & 7;
    }
    if (mode == 1) in->displacement_size = 1;
    if (mode == 2 || (mode == 0 && base == 5)) in->displacement_size = 4;
  } else if (form == 'o') {
    in->displacement_size = in->short_address ? 4 : 8;
  }
  in->immediate_size = x86_immediate_size(in);
  in->size += in->displacement_size + in->immediate_size;
  if (form == 'x' || form == 'p' || in->size > X86_LONGEST_INSTRUCTION) in->size = 0;
}

// The signed number of `size` bytes that ends before byte `end`.
X86_FUNCTION __s64 x86_number(const __u8* code, __u64 end, __u64 size) {
  if (size == 0) return 0;
  __u64 at = end - size;
  __asm__("" : "+r"(at));
  __u64 bits = 0;
  __builtin_memcpy(&bits, code + at % 16, sizeof bits);
  const __u64 unused = (64 - 8 * size) % 64;
  return (__s64)(bits << unused) >> unused;
}

X86_FUNCTION __s64 x86_immediate(const __u8* code, const struct x86_instruction* in) {
  return x86_number(code, in->size, in->immediate_size);
}

X86_FUNCTION __s64 x86_displacement(const __u8* code, const struct x86_instruction* in) {
  return x86_number(code, in->size - in->immediate_size, in->displacement_size);
}
