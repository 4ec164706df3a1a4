// What the steps through HotSpot's frames on x86-64 have in common.
#pragma once

#include "bpf/runtimes/hotspot_objects.bpf.h"

// By DWARF's numbers.
enum { HOTSPOT_RAX = 0, HOTSPOT_RBX = 3, HOTSPOT_RDI = 5, HOTSPOT_R11 = 11, HOTSPOT_R13 = 13 };

// The most that a method's arguments and locals, or a stub's frame, are taken to fill.
#define HOTSPOT_LARGEST_SPAN 65536

#define HOTSPOT_SUB_RSP 0xec8148  // then 32 bits, as a little-endian number

// Declares what every step works with, or returns `failure`.
#define HOTSPOT_STEP(failure)                            \
  struct hotspot_walk* hotspot = hotspot_walk_at(place); \
  struct script_walk* script = script_walk_at(place);    \
  struct user_frame* frame = frame_at(place);            \
  if (!hotspot) return failure;                          \
  PIN(script);                                           \
  if (!script) return failure;                           \
  PIN(frame);                                            \
  if (!frame) return failure;                            \
  __attribute__((unused)) const struct hotspot_layout* layout = hotspot_layout_of(script)

// 0 if it cannot be read.
static __always_inline __u64 stack_word(struct user_frame* frame, __u64 address) {
  return read_word(frame, address) ? frame->word : 0;
}

// 0 if it is not known.
static __always_inline __u64 frame_pointer_of(struct user_frame* frame) {
  if (frame->fp_at == UNWIND_SAME) return frame->registers[UNWIND_FP];
  return load_register(frame->place, UNWIND_FP) ? frame->word : 0;
}

// Moves to the caller. `fp_at` is as in struct user_frame.
static __always_inline int return_to(struct user_frame* frame, __u64 pc, __u64 sp, __u64 fp_at) {
  frame->pc = pc;
  frame->registers[UNWIND_SP] = sp;
  frame->fp_at = fp_at;
  frame->base_pointer_at = UNWIND_LOST;
  frame->sp_state = SP_EXACT;
  frame->interrupted = 0;
  return WALK_GOES_ON;
}

// The same, for a caller that must be generated code.
static __always_inline int return_to_java(const struct hotspot_layout* layout,
                                          struct user_frame* frame, __u64 pc, __u64 sp,
                                          __u64 fp_at) {
  if (!is_within(&layout->code_cache, pc)) return USER_STACK_NOT_CODE;
  if (sp - frame->registers[UNWIND_SP] > LARGEST_GUESSED_FRAME) return USER_STACK_NO_RULE;
  return return_to(frame, pc, sp, fp_at);
}

// Leaves a frame that ends at `end` with the caller's rbp and the return address.
static __always_inline int return_from_frame(const struct hotspot_layout* layout,
                                             struct user_frame* frame, __u64 end) {
  if (!read_word(frame, end - 8)) return USER_STACK_UNREADABLE;
  return return_to_java(layout, frame, frame->word, end, end - 16);
}

// The size of the current blob's frame in bytes; 0 if it has none, or one of no fixed size.
static __always_inline __u64 hotspot_frame_bytes(const struct hotspot_layout* layout,
                                                 const struct hotspot_walk* hotspot) {
  const __s32 words = hotspot_header_word(&hotspot->reader, layout->blob_frame_words);
  return words > 0 ? words * 8ULL : 0;
}

static __always_inline bool copy_code(struct hotspot_walk* hotspot, __u64 address) {
  return bpf_probe_read_user(hotspot->code, sizeof(hotspot->code), (void*)address) == 0;
}

// Bit 9 is set in the form with 8 bits.
static __always_inline bool subtracts_from_rsp(__u64 code) {
  return (code & 0xfffdff) == HOTSPOT_SUB_RSP;
}
