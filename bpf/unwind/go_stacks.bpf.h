// Follows Go between a goroutine's stack and its thread's system stack, on which C and parts of the
// runtime run.
//
// A frame pointer would not do. Before Go 1.21 these functions set none, and a goroutine's stack
// can move during a callback, which leaves the frame pointers that C has saved behind.
#pragma once

#include "bpf/unwind/frame.bpf.h"

// In the runtime's struct g and struct m. Its compiler and its C code know these too, so they have
// not changed.
#define GO_STACK_LOW 0
#define GO_STACK_HIGH 8
#define GO_THREAD 48
#define GO_SAVED_SP 56
#define GO_SYSTEM_GOROUTINE 0

// Replaces `word` with the one at this distance from where it points.
static __always_inline bool follow_word(struct user_frame* frame, __u64 distance) {
  return read_any_word(frame, frame->word + distance);
}

static __always_inline bool is_on_stack_of(struct user_frame* frame, __u64 goroutine, __u64 sp) {
  return read_any_word(frame, goroutine + GO_STACK_LOW) && frame->word <= sp &&
         read_any_word(frame, goroutine + GO_STACK_HIGH) && sp < frame->word;
}

// Each of these returns the stack pointer from before the switch, or 0.

// asmcgocall saves the goroutine, and beside it the depth of its stack. If it was on the system
// stack already, it saves 0 and the stack pointer.
static __always_inline __u64 leave_c_call(struct user_frame* frame, __u64 saved_at) {
  if (!read_word(frame, saved_at + GO_DEPTH_FROM_GOROUTINE)) return 0;
  const __u64 depth = frame->word;
  if (!read_word(frame, saved_at)) return 0;
  if (frame->word == 0) return depth;
  frame->goroutine = frame->word;
  return follow_word(frame, GO_STACK_HIGH) ? frame->word - depth : 0;
}

// The register holds the system stack's g only while Go code runs, so it is checked: systemstack
// starts where that g says.
static __always_inline __u64 leave_system_stack(struct user_frame* frame, __u64 sp) {
  if (!read_any_word(frame, frame->goroutine + GO_SAVED_SP) || frame->word != sp ||
      !read_any_word(frame, frame->goroutine + GO_THREAD) ||
      !follow_word(frame, frame->rule.addend)) {
    return 0;
  }
  frame->goroutine = frame->word;
  return follow_word(frame, GO_SAVED_SP) ? frame->word : 0;
}

// The innermost callback's place is in the system stack's g. Each has the next one's in its frame.
static __always_inline __u64 leave_callback(struct user_frame* frame, __u64 sp) {
  frame->word = frame->system_sp;
  if (frame->word == 0 &&
      !(is_on_stack_of(frame, frame->goroutine, sp) &&
        read_any_word(frame, frame->goroutine + GO_THREAD) &&
        follow_word(frame, GO_SYSTEM_GOROUTINE) && follow_word(frame, GO_SAVED_SP))) {
    return 0;
  }
  const __u64 system_sp = frame->word;
  if (!read_word(frame, system_sp + frame->rule.addend)) return 0;
  frame->system_sp = frame->word;
  return system_sp;
}

// For the rules from UNWIND_GO_C_CALL on.
__noinline int step_across_go_stacks(__u32 place) {
  struct user_frame* frame = frame_at(place);
  if (!frame) return USER_STACK_NO_RULE;
  const struct unwind_rule* rule = &frame->rule;
  if (frame->sp_state != SP_EXACT && rule->kind != UNWIND_GO_FRAME_RECORD) {
    return USER_STACK_NO_RULE;
  }
  __u64 sp = frame->registers[UNWIND_SP];
  if (rule->kind == UNWIND_GO_C_CALL) {
    sp = leave_c_call(frame, sp + rule->addend);
  } else if (rule->kind == UNWIND_GO_SYSTEM_STACK) {
    sp = leave_system_stack(frame, sp);
  } else if (rule->kind == UNWIND_GO_CALLBACK) {
    sp = leave_callback(frame, sp);
  } else {
    sp = load_register(place, UNWIND_FP) ? frame->word + rule->addend : 0;
  }
  if (sp == 0) return USER_STACK_NO_RULE;
  frame->registers[UNWIND_SP] = sp;
  frame->sp_state = SP_EXACT;
  return step_by_rule(place);
}
