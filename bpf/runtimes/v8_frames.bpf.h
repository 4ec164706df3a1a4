// Turns V8's frames into script frames. The frame of a JavaScript function holds, from its frame
// pointer down: a context, the function and the number of arguments. The interpreter's goes on with
// the bytecode and an offset in it. Other frames have a small integer in place of the context.
#pragma once

#include "bpf/runtimes/v8_code.bpf.h"

#define V8_FRAME_CONTEXT 8
#define V8_FRAME_FUNCTION 16
#define V8_FRAME_ARGUMENT_COUNT 24
#define V8_FRAME_BYTECODE 32
#define V8_FRAME_BYTECODE_OFFSET 40
#define V8_MOST_ARGUMENTS (1 << 20)
// No bytecode starts before this position, because of the array's header.
#define V8_FIRST_BYTECODE 53

// By DWARF's numbers.
#define V8_FUNCTION_REGISTER 5
#define V8_BYTECODE_OFFSET_REGISTER 9
#define V8_BYTECODE_REGISTER 12

// 0 if the stack cannot be read there.
static __always_inline __u64 v8_stack_word(struct user_frame* frame, __u64 address) {
  return read_word(frame, address) ? frame->word : 0;
}

// Sets `script` and `script_id` from that field of a function.
__noinline int read_v8_script(__u32 place, __u64 field) {
  struct v8_walk* v8 = element_at(v8_walks, place, 0);
  if (!v8) return 0;
  v8->script_field = v8->script = field;
  v8->script_id = v8_field(v8, field, V8_SCRIPT_ID);
  // In V8 11, a debugger puts a record of its own between a function and its script.
  if (v8_is_object(v8->script_id)) {
    v8->script = v8_field(v8, field, V8_DEBUG_INFO_SCRIPT);
    v8->script_id = v8_field(v8, v8->script, V8_SCRIPT_ID);
  }
  return 0;
}

// Sets the script object for a function, with no code. False unless it is a script's function.
static __always_inline bool describe_v8_function(__u32 place, struct script_walk* script,
                                                 struct v8_walk* v8, __u64 shared) {
  const struct v8_layout* layout = v8_layout_of(script);
  script->request.object = (struct script_object){};
  // A builtin has its number in place of data, or no data at all.
  if (!copy_v8_object(v8, shared) || !v8_is_object(v8->object[V8_SHARED_DATA / sizeof(__u64)])) {
    return false;
  }
  const __u64 field = copied_v8_field(v8, layout->shared_script);
  if (field != v8->script_field) read_v8_script(place, field);
  script->request.object.address = shared;
  script->request.object.stamp =
      v8_function_stamp(v8->script, v8->script_id, copied_v8_field(v8, layout->shared_literal_id));
  return true;
}

// The position of the frame that ends at `record`, if that is an interpreted function's. It sets
// the script object then. Returns -1 for any other frame.
__noinline int describe_v8_bytecode(__u32 place, __u64 record) {
  struct v8_walk* v8 = element_at(v8_walks, place, 0);
  struct script_walk* script = script_walk_at(place);
  const struct user_walk* walk = walk_at(place);
  struct user_frame* frame = frame_at(place);
  if (!v8 || !script || !walk || !frame) return -1;
  if (!v8_is_object(v8_stack_word(frame, record - V8_FRAME_CONTEXT))) return -1;
  const __u64 function = v8_stack_word(frame, record - V8_FRAME_FUNCTION);
  if (v8_stack_word(frame, record - V8_FRAME_ARGUMENT_COUNT) > V8_MOST_ARGUMENTS) return -1;
  const __u64 bytecode = v8_stack_word(frame, record - V8_FRAME_BYTECODE);
  const __u64 offset = v8_stack_word(frame, record - V8_FRAME_BYTECODE_OFFSET);
  if (!v8_is_object(bytecode) ||
      !describe_v8_function(place, script, v8,
                            v8_field(v8, function, v8_layout_of(script)->function_shared))) {
    return -1;
  }
  // A handler keeps the offset in a register, and puts it in the frame only before a call.
  const __u64 running = frame->registers[V8_BYTECODE_OFFSET_REGISTER];
  if (walk->stack.depth == 2 && frame->registers[V8_BYTECODE_REGISTER] == bytecode &&
      running - V8_FIRST_BYTECODE < SCRIPT_NO_POSITION - V8_FIRST_BYTECODE) {
    return running;
  }
  // Baseline code ends in a builtin, and has a pointer in that slot.
  return (__u32)offset == 0 && offset >> 32 < SCRIPT_NO_POSITION ? offset >> 32
                                                                 : SCRIPT_NO_POSITION;
}

// Once optimised code has taken its frame down, it drops its arguments in one of two ways:
//   cmp $N, %COUNT; jg dynamic; ret $BYTES
//   dynamic: pop %R; lea (%rsp, %COUNT, 8), %rsp; push %R; ret
// Returns where the return address is at that point: the stack pointer's number for the top of the
// stack, or R's. Returns 0 anywhere else.
__noinline int v8_epilogue_at(__u32 place, __u64 pc) {
  struct v8_walk* v8 = element_at(v8_walks, place, 0);
  if (!v8 || bpf_probe_read_user(v8->object, 2 * sizeof(__u64), (void*)pc)) return 0;
  __u64 code = v8->object[0];
  const bool compares = (code & 0xf8fffe) == 0xf88348;
  if ((code & 0xfffffdf8ffULL) == 0x248d485841ULL) return UNWIND_SP;
  if ((code & 0xfffffd) == 0x248d48) code >>= 32;
  if ((code & 0xfff8ff) == 0xc35041) return 8 + (code >> 8 & 7);
  code = compares ? code >> 32 | v8->object[1] << 32 : v8->object[0];
  if ((__u8)code == 0x7f) {
    code >>= 16;
  } else if ((__u16)code == 0x8f0f) {
    code >>= 48;
  } else if (compares) {
    return 0;
  }
  return (code & 0xfe) == 0xc2 ? UNWIND_SP : 0;
}

// Moves to the caller of code that has no frame. Its return address is in a register, or lies
// `pushed` bytes above the stack pointer.
static __always_inline int leave_frameless_code(struct user_frame* frame, __u32 holder,
                                                __u32 pushed) {
  const bool is_on_stack = holder == UNWIND_SP;
  frame->rule = (struct unwind_rule){.offset = is_on_stack ? pushed + 8 : 0,
                                     .kind = UNWIND_REGISTER,
                                     .base = UNWIND_SP,
                                     .return_register = is_on_stack ? UNWIND_PC : holder,
                                     .return_address = -8};
  frame->sp_state = SP_EXACT;
  return step_by_rule(frame->place);
}

// Sets the script object for the function whose code was found last.
static __always_inline void describe_v8_code(__u32 place, struct script_walk* script,
                                             struct v8_walk* v8, __u64 shared) {
  // An object with no address gets no name.
  if (!describe_v8_function(place, script, v8, shared)) return;
  script->request.object.extra = v8->code_start;
  script->request.object.stamp ^= v8->code_stamp;
}

__noinline int push_v8_compiled_frame(__u32 place, __u64 shared, __u64 position) {
  struct v8_walk* v8 = element_at(v8_walks, place, 0);
  struct script_walk* script = script_walk_at(place);
  if (!v8 || !script) return 0;
  describe_v8_code(place, script, v8, shared);
  return push_script_frame(place, position);
}

// Whether the code that was found last is making a call from a whole frame.
static __always_inline bool is_in_v8_call(const struct v8_walk* v8,
                                          const struct user_frame* frame) {
  return v8->code.tier >= V8_BASELINE && !frame->interrupted && frame->fp_at != UNWIND_SAME &&
         frame->pc - v8->code_start >= v8->code.prologue + V8_PROLOGUE_BYTES;
}

// What step_over_v8_code() does for such a frame, without a call.
static __always_inline int step_over_v8_caller(struct script_walk* script, struct v8_walk* v8,
                                               struct user_frame* frame) {
  const __u32 place = frame->place;
  if (frame->fp_at == UNWIND_LOST || !read_word(frame, frame->fp_at)) return WALK_NATIVE;
  const __u64 record = frame->word;
  __u64 code = noted(script, v8->code_start);
  if (code == 0) {
    const __u64 function = v8_stack_word(frame, record - V8_FRAME_FUNCTION);
    describe_v8_code(place, script, v8,
                     v8_field(v8, function, v8_layout_of(script)->function_shared));
    code = take_note(script, v8->code_start, script_code(place, script));
  }
  struct user_walk* walk = walk_at(place);
  if (walk) push_word(&walk->stack, script_frame(code, frame->pc - 1 - v8->code_start));
  return step_to_frame_record(frame, record, 0, SP_EXACT);
}

static __always_inline __u64 v8_shared_of_code(struct v8_walk* v8, const struct v8_layout* layout) {
  const __u64 data = v8_field(v8, v8->code_object, layout->code_deoptimization);
  const __u64 shared = v8_field(v8, data, layout->deoptimization_shared);
  return layout->wraps_shared ? v8_field(v8, shared, V8_WRAPPED_SHARED) : shared;
}

// Adds the current frame, which runs the code that was found last, and moves to its caller's.
// `epilogue` is what v8_epilogue_at() says of it.
__noinline int step_over_v8_code(__u32 place, __u32 epilogue) {
  struct v8_walk* v8 = element_at(v8_walks, place, 0);
  const struct script_walk* script = script_walk_at(place);
  struct user_frame* frame = frame_at(place);
  if (!v8 || !script || !frame) return USER_STACK_NO_RULE;
  const struct v8_layout* layout = v8_layout_of(script);
  const __u64 offset = frame->pc - v8->code_start;
  const __u64 position = offset - !frame->interrupted;
  if (epilogue && v8->code.tier == V8_OPTIMISED) {
    push_v8_compiled_frame(place, v8_shared_of_code(v8, layout), position);
    return leave_frameless_code(frame, epilogue, 0);
  }

  // How far the prologue has come, in bytes. The builtin that makes a baseline frame returns to the
  // same address whether it has done so or not, but until then the frame pointer is untouched.
  __s64 made = offset - v8->code.prologue;
  if (v8->code.tier == V8_BASELINE) {
    const bool is_waiting = made == 0 && !frame->interrupted && frame->fp_at == UNWIND_SAME;
    made = made < 0 || is_waiting ? 0 : V8_PROLOGUE_BYTES;
  } else if (v8->code.prologue == V8_NO_PROLOGUE) {
    made = V8_PROLOGUE_BYTES;
  }
  __u64 function = frame->registers[V8_FUNCTION_REGISTER];
  if (made >= V8_PROLOGUE_BYTES) {
    if (!load_register(place, UNWIND_FP)) return WALK_NATIVE;
    function = v8_stack_word(frame, frame->word - V8_FRAME_FUNCTION);
  }
  push_v8_compiled_frame(place, v8_field(v8, function, layout->function_shared), position);
  return made > 1 ? step_by_frame_pointer(place)
                  : leave_frameless_code(frame, UNWIND_SP, made == 1 ? 8 : 0);
}
