// What the walker of V8 shares with the helper.
//
// The object of a frame is the function's SharedFunctionInfo. Its `extra` is the address of the
// compiled code's first instruction, and the position is an offset from there. An interpreted frame
// has no `extra`, and its position is the frame's own: an offset from the tagged bytecode array.
#pragma once

#include <linux/types.h>

#include "bpf/common/mix.h"

// A pointer to an object of the heap is one too high. A small integer is the high half of a word.
#define V8_TAG 1
// Compiled code starts at a multiple of this, right after the header of its object.
#define V8_CODE_ALIGNMENT 64
// So much of that object, from its header on, is part of the stamp.
#define V8_STAMPED_WORDS 8

// These fields are at the same offset in every version that is known.
#define V8_SHARED_DATA 8
#define V8_SCRIPT_ID 64
#define V8_DEBUG_INFO_SCRIPT 24
#define V8_STREAM_CODE 8
#define V8_CODE_START 40
#define V8_ARRAY_DATA 16
#define V8_WRAPPED_SHARED 8
#define V8_CODE_KIND_MASK 15
#define V8_KIND_BUILTIN 2
// The kinds of baseline, Maglev and TurboFan code follow each other.
#define V8_TIERS 3

// Addresses in the process, and offsets of fields.
struct v8_layout {
  __u64 builtins_start, builtins_size;
  __u64 builtins_first_word;
  // The builtin that --interpreted-frames-native-stack copies for each function. 0 if not known.
  __u64 copied_interpreter;
  __u16 function_shared;
  __u16 shared_script, shared_literal_id;
  __u16 stream_header;  // its size
  __u16 code_deoptimization, code_flags, code_size;
  __u16 deoptimization_shared;
  __u16 wraps_shared;  // that field leads to a wrapper first
  __u16 baseline_kind;
};

static inline __attribute__((always_inline)) int v8_is_object(__u64 word) {
  return (word & 7) == V8_TAG;
}

// No two scripts of an isolate have the same id, and no two functions of a script.
static inline __attribute__((always_inline)) __u64 v8_function_stamp(__u64 script, __u64 script_id,
                                                                     __u32 literal_id) {
  return mix(mix(0, script), script_id | literal_id);
}

// Tells one compilation of a function from another. The header leads to the code's tables, and the
// first instructions hold the size of the frame and a jump to the end of the code.
static inline __attribute__((always_inline)) __u64 v8_code_stamp(const __u64* words) {
  __u64 stamp = 0;
  for (int i = 0; i < V8_STAMPED_WORDS; i++) stamp = mix(stamp, words[i]);
  return stamp;
}
