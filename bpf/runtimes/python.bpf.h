// Puts Python frames in place of the native frames of the interpreter's loop that run them.
//
// The native walker unwinds the interpreter like any C program. From 3.10 on, each call of the loop
// keeps a record on the C stack, so the native frame that holds that record is the one to replace.
// That needs no symbol, and holds however the compiler has split the loop.
#pragma once

#include "bpf/runtimes/python_frames.bpf.h"

#define PYTHON_PUSHES_AT_ONCE 8

// Adds the next Python frame to the stack. False after the last of its run, or if it is full.
static __always_inline bool push_python_frame(struct python_walk* python,
                                              struct script_walk* script, struct user_walk* walk) {
  __u64 next = python->next;
  PIN(next);
  const __u64 word = python->frames[next % USER_STACK_DEPTH];
  python->hosts[next % USER_STACK_DEPTH] = walk->stack.depth;
  python->next = ++next;
  if (word == STACK_GAP && script->gap_cause == WALK_GOES_ON) {
    script->gap_cause = USER_STACK_UNREADABLE;
  }
  PIN(next);
  return push_word(&walk->stack, word) && next < python->count &&
         python->hosts[next % USER_STACK_DEPTH] == 0;
}

__noinline int push_python_frames(__u32 place) {
  struct python_walk* python = element_at(python_walks, place, 0);
  struct script_walk* script = script_walk_at(place);
  struct user_walk* walk = walk_at(place);
  if (!python || !script || !walk) return 0;
#pragma nounroll
  for (int i = 0; i < PYTHON_PUSHES_AT_ONCE; i++) {
    if (!push_python_frame(python, script, walk)) return 0;
  }
  return 1;
}

__noinline int push_python_run(__u32 place) {
  for (int i = 0; i < USER_STACK_DEPTH / PYTHON_PUSHES_AT_ONCE && push_python_frames(place); i++) {
  }
  return 0;
}

// In 3.9 a call of the loop that is just starting or ending has no Python frame, and has taken its
// caller's. That shows at the root, where one call is left over. Each frame then moves out by one.
__noinline int shift_python_frames(__u32 place) {
  const struct python_walk* python = element_at(python_walks, place, 0);
  struct user_walk* walk = walk_at(place);
  if (!python || !walk) return 0;
  __u64 word = python->first_host;
  for (__u32 i = 0; i < USER_STACK_DEPTH && i < python->count; i++) {
    walk->stack.frames[python->hosts[i] % USER_STACK_DEPTH] = word;
    word = python->frames[i];
  }
  walk->stack.frames[python->spare_at % USER_STACK_DEPTH] = word;
  return 0;
}

static __always_inline bool is_in_python_loop(const struct python_layout* layout, __u64 pc) {
  return pc - layout->loop_start < layout->loop_end - layout->loop_start ||
         pc - layout->cold_start < layout->cold_end - layout->cold_start;
}

// Each call looks back at the native frame that was recorded last, whose extent is known by now.
__noinline int step_in_python(__u32 place) {
  struct python_walk* python = element_at(python_walks, place, 0);
  struct script_walk* script = script_walk_at(place);
  struct user_walk* walk = walk_at(place);
  const struct user_frame* frame = frame_at(place);
  if (!python || !script || !walk || !frame) return WALK_NATIVE;
  const struct python_layout* layout = python_layout_of(script);
  const __u64 pc = python->native_pc;
  const __u64 bottom = python->native_sp;
  const __u64 top = frame->registers[UNWIND_SP];
  python->native_pc = frame->interrupted ? frame->pc : frame->pc - 1;
  python->native_sp = top;
  if (script->steps == 0) {
    python->is_read = python->is_adrift = python->count = python->next = python->spare_loops = 0;
    return WALK_NATIVE;
  }

  // Threads that never enter the interpreter are not searched for.
  const bool is_interpreter = pc - layout->text_start < layout->text_end - layout->text_start;
  const bool is_cut = script->native_end > USER_STACK_WHOLE || script->gap_cause != WALK_GOES_ON;
  if (!python->is_read && (is_interpreter || is_cut)) read_python_frames(place);
  __u64 next = python->next;
  PIN(next);
  if (next >= python->count) {
    if (next == 0 || layout->pairing != PYTHON_BY_COUNT) return WALK_NATIVE;
    if (is_in_python_loop(layout, pc)) {
      python->spare_loops++;
      python->spare_at = walk->stack.depth - 1;
    }
    // A greenlet leaves calls over too, so the first must be the leaf or its caller.
    if (script->native_end == USER_STACK_WHOLE && !is_cut && python->spare_loops == 1 &&
        python->hosts[0] <= 1) {
      shift_python_frames(place);
    }
    return WALK_NATIVE;
  }

  // The Python callers are known even where the native ones are not.
  if (script->native_end != WALK_GOES_ON) {
    if (!python->is_adrift) push_gap(script, &walk->stack);
    python->is_adrift = 1;
    script->native_end = script->gap_cause;
    push_python_run(place);
    return WALK_GOES_ON;
  }
  const __u64 host = python->hosts[next % USER_STACK_DEPTH];
  if (host <= PYTHON_NEXT_LOOP ? is_in_python_loop(layout, pc)
                               : is_interpreter && host - bottom < top - bottom) {
    drop_native_frame(walk);
    if (next == 0) python->first_host = walk->stack.frames[walk->stack.depth % USER_STACK_DEPTH];
    push_python_run(place);
  }
  return WALK_NATIVE;
}
