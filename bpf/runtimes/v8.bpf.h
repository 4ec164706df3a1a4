// Puts JavaScript frames among the native ones of a process that runs V8.
//
// Compiled functions are walked here. V8's builtins have rules in their file's unwind table, so the
// native walker steps over them. The interpreter is one of them: its frames are replaced
// afterwards.
#pragma once

#if defined(__x86_64__)

#include "bpf/runtimes/v8_frames.bpf.h"

// A copy of the builtins has a mapping of its own, which is rounded up to whole pages.
#define V8_COPY_SLACK 4096

// Looks back at the builtin that the native walker has added. Returns what a runtime's step does.
__noinline int review_v8_builtin(__u32 place) {
  struct v8_walk* v8 = element_at(v8_walks, place, 0);
  struct script_walk* script = script_walk_at(place);
  struct user_walk* walk = walk_at(place);
  struct user_frame* frame = frame_at(place);
  if (!v8 || !script || !walk || !frame) return WALK_NATIVE;
  if (script->native_end == WALK_GOES_ON) {
    const __u64 record = frame->fp_at;
    if (record == v8->builtin_fp_at || record < v8->builtin_sp + V8_FRAME_BYTECODE_OFFSET) {
      return WALK_NATIVE;
    }
    const int position = describe_v8_bytecode(place, record);
    if (position < 0) return WALK_NATIVE;
    drop_native_frame(walk);
    push_script_frame(place, position);
    return WALK_NATIVE;
  }
  // The deoptimiser and a few other builtins hide their return address, but keep the chain of frame
  // pointers. The function that owns the first frame of that chain is lost.
  if (script->native_end != USER_STACK_NO_RULE || frame->rule.kind != UNWIND_UNSUPPORTED ||
      step_by_frame_pointer(place) != WALK_GOES_ON) {
    return WALK_NATIVE;
  }
  push_gap(script, &walk->stack);
  return WALK_GOES_ON;
}

// V8 copies its builtins next to the code that calls them, into anonymous memory where it cannot
// map the file again. The frame moves to the original, which has names and rules.
static __always_inline int step_into_v8_builtin(struct v8_walk* v8, struct user_frame* frame,
                                                __u64 original_pc) {
  frame->pc = original_pc;
  v8->builtin_sp = frame->registers[UNWIND_SP];
  v8->builtin_fp_at = frame->fp_at;
  return WALK_NATIVE;
}

// The lowest address where the code of the current frame may start. WebAssembly has no header to
// find, so a frame that is not JavaScript's gets a short search: it may be that of a caller.
static __always_inline __u64 v8_search_limit(struct user_frame* frame, __u32 epilogue) {
  const bool is_javascript =
      epilogue || (load_register(frame->place, UNWIND_FP) &&
                   (frame->word - V8_FRAME_CONTEXT < frame->registers[UNWIND_SP] ||
                    v8_is_object(v8_stack_word(frame, frame->word - V8_FRAME_CONTEXT))));
  return frame->pc - (is_javascript ? V8_LONG_SEARCH : V8_SHORT_SEARCH) * V8_SEARCH_BYTES;
}

__noinline int step_in_v8(__u32 place) {
  struct v8_walk* v8 = element_at(v8_walks, place, 0);
  struct script_walk* script = script_walk_at(place);
  struct user_walk* walk = walk_at(place);
  struct user_frame* frame = frame_at(place);
  if (!v8 || !script || !walk || !frame) return WALK_NATIVE;
  const struct v8_layout* layout = v8_layout_of(script);
  if (script->steps == 0) v8->script_field = v8->builtins_copy = v8->builtin_sp = 0;
  const int reviewed = v8->builtin_sp != 0 ? review_v8_builtin(place) : WALK_NATIVE;
  v8->builtin_sp = 0;
  if (reviewed != WALK_NATIVE || script->native_end != WALK_GOES_ON) return reviewed;

  const __u64 address = frame->pc - !frame->interrupted;
  if (address - layout->builtins_start < layout->builtins_size) {
    return step_into_v8_builtin(v8, frame, frame->pc);
  }
  if (v8->builtins_copy != 0 && address - v8->builtins_copy < layout->builtins_size) {
    return step_into_v8_builtin(v8, frame, frame->pc - v8->builtins_copy + layout->builtins_start);
  }
  const struct code_mapping* mapping = current_mapping(walk);
  if (mapping->file_key != 0 &&
      mapping->end - mapping->start - layout->builtins_size >= V8_COPY_SLACK &&
      address >= mapping->start && address < mapping->end) {
    return WALK_NATIVE;
  }

  const bool is_recalled = recall_v8_code(script, v8, address);
  if (is_recalled && is_in_v8_call(v8, frame)) return step_over_v8_caller(script, v8, frame);
  if (!is_recalled) {
    __u64 index = mapping_of_address(place, address);
    PIN(index);
    if (index >= REMEMBERED_MAPPINGS) return WALK_NATIVE;
    mapping = &walk->mappings[index];
    if (mapping->end - mapping->start - layout->builtins_size < V8_COPY_SLACK &&
        v8_word_at(v8, mapping->start) == layout->builtins_first_word) {
      v8->builtins_copy = mapping->start;
      return step_into_v8_builtin(v8, frame, frame->pc - mapping->start + layout->builtins_start);
    }
    if (mapping->file_key != 0) return WALK_NATIVE;
  }
  const __u32 epilogue = frame->interrupted ? v8_epilogue_at(place, address) : 0;
  if (!is_recalled && !search_v8_code(place, address, v8_search_limit(frame, epilogue))) {
    return WALK_NATIVE;
  }
  if (v8->code.tier >= V8_BASELINE) return step_over_v8_code(place, epilogue);
  if (v8->code.tier != V8_COPIED_INTERPRETER || layout->copied_interpreter == 0) return WALK_NATIVE;
  return step_into_v8_builtin(v8, frame, frame->pc - v8->code_start + layout->copied_interpreter);
}

#else

#include "bpf/runtimes/script_walk.bpf.h"

// The helper refuses V8 on other architectures.
static __always_inline int step_in_v8(__u32 place) { return WALK_NATIVE; }

#endif
