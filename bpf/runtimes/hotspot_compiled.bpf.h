// Steps through HotSpot's compiled methods, which keep no frame pointer.
#pragma once

#include "bpf/runtimes/hotspot_x86.bpf.h"

// Instructions, as little-endian numbers.
#define HOTSPOT_PUSH_RBP 0x55
#define HOTSPOT_POP_RBP 0x5d
#define HOTSPOT_SET_RBP 0xec8b48     // mov %rsp, %rbp
#define HOTSPOT_SAVE_RBP 0x242c8948  // mov %rbp, N(%rsp), less the two bits for the size of N
#define HOTSPOT_ADD_RSP 0xc48148     // as HOTSPOT_SUB_RSP
#define HOTSPOT_JUMP 0xe9            // less the bit for the size of its distance

// The code after the `pop` that it starts with, or 0.
static __always_inline __u64 after_pop(__u64 code) {
  if ((__u8)code == 0x41) code >>= 8;
  return (code & 0xf8) == 0x58 ? code >> 8 : 0;
}

// The slow paths of ZGC's barriers, and of G1's from Java 24, save registers below the method's
// frame. They end by giving that room back and jumping. Returns its size at the pc, or 0.
__noinline int hotspot_barrier_bytes(__u32 place) {
  HOTSPOT_STEP(0);
  if (bpf_probe_read_user(hotspot->ahead, sizeof(hotspot->ahead), (void*)frame->pc)) return 0;
  for (int at = 0; at < HOTSPOT_BARRIER_REACH; at++) {
    const __u64 code = *(const __u64*)(hotspot->ahead + at);
    if (subtracts_from_rsp(code)) return 0;
    if ((code & 0xfffdff) != HOTSPOT_ADD_RSP) continue;
    const bool is_short = code & 0x200;
    if ((code >> (is_short ? 32 : 56) & 0xfd) != HOTSPOT_JUMP) return 0;
    return code >> 24 & (is_short ? 0x70 : 0xfff0);
  }
  return 0;
}

// For a method that may be building its frame or taking it down. A complete frame leaves the stack
// pointer a multiple of 16, and so does the push of rbp alone, which the instructions give away.
__noinline int step_in_hotspot_leaf(__u32 place) {
  HOTSPOT_STEP(USER_STACK_NO_RULE);
  const __u64 sp = frame->registers[UNWIND_SP];
  const __u64 end = sp + hotspot_frame_bytes(layout, hotspot);
  const __u64 position = frame->pc - hotspot->blob.start;
  if (sp % 16 != 0) {
    const __u64 top = stack_word(frame, sp);
    const bool has_frame = !is_within(&layout->code_cache, top);
    // A method calls the interpreter through stubs at its own end, which are no second frame of it.
    if (has_frame ||
        position < (__u32)hotspot_header_word(&hotspot->reader, layout->nmethod_stubs)) {
      push_script_frame(place, has_frame ? position : 0);
    }
    // A value on its way from one slot to another can lie below the frame.
    if (has_frame) return return_from_frame(layout, frame, end + 8);
    return return_to(frame, top, sp + 8, UNWIND_SAME);
  }
  if (!copy_code(hotspot, frame->pc - 8)) return USER_STACK_UNREADABLE;
  const __u64 before = hotspot->code[0];
  const __u64 next = hotspot->code[1];
  const bool has_pushed = before >> 56 == HOTSPOT_PUSH_RBP ||
                          before >> 32 == (HOTSPOT_SET_RBP * 256U | HOTSPOT_PUSH_RBP);
  const bool builds = subtracts_from_rsp(next) || (next & 0xffffff) == HOTSPOT_SET_RBP;
  if ((__u8)next == HOTSPOT_POP_RBP || (has_pushed && builds)) {
    push_script_frame(place, 0);
    return return_from_frame(layout, frame, sp + 16);
  }
  if ((before >> 8 & 0xffffff) == HOTSPOT_SUB_RSP && (next & 0xff3fffff) == HOTSPOT_SAVE_RBP) {
    push_script_frame(place, 0);
    return return_to_java(layout, frame, stack_word(frame, end - 8), end, UNWIND_SAME);
  }
  push_script_frame(place, position);
  return return_from_frame(layout, frame,
                           end + (after_pop(after_pop(next)) ? 16 : hotspot_barrier_bytes(place)));
}

static __always_inline int step_in_nmethod(__u32 place, struct script_walk* script,
                                           struct hotspot_walk* hotspot, struct user_frame* frame) {
  if (frame->interrupted) return step_in_hotspot_leaf(place);
  const struct hotspot_layout* layout = hotspot_layout_of(script);
  const struct hotspot_reader* reader = &hotspot->reader;
  __u64 sp = frame->registers[UNWIND_SP];
  __u64 pc = frame->pc;
  // A frame that is to be deoptimised returns to a handler, and keeps the address that it replaced.
  const __u32 handler = layout->has_deopt_offsets ? pc - hotspot->blob.start : pc;
  if (handler == (__u32)hotspot_header_word(reader, layout->nmethod_deopt) ||
      handler == (__u32)hotspot_header_word(reader, layout->nmethod_handle_deopt)) {
    pc = stack_word(frame, sp + (__u32)hotspot_header_word(reader, layout->nmethod_original_pc));
  }
  const __u64 position = is_within(&hotspot->blob, pc) ? pc - 1 - hotspot->blob.start : 0;
  const __u64 word = script_frame(script_code(place, script), position);
  struct user_walk* walk = walk_at(place);
  if (walk) push_word(&walk->stack, word);
  if (sp % 16 != 0) return USER_STACK_NO_RULE;
  // C1 pushes the two arguments of its check for a subtype.
  if (hotspot->callee == HOTSPOT_STUB_CALLEE &&
      after_pop(after_pop(hotspot_word_at(&hotspot->reader, pc)))) {
    sp += 16;
  }
  if (hotspot->callee != HOTSPOT_JAVA_CALLEE) sp += hotspot_barrier_bytes(place);
  return return_from_frame(layout, frame, sp + hotspot_frame_bytes(layout, hotspot));
}
