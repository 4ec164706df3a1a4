// What the walker of CPython shares with the helper.
#pragma once

#include <linux/types.h>

#include "bpf/common/mix.h"

// How a call of the interpreter's loop is matched with the Python frames that it runs.
enum python_pairing {
  PYTHON_BY_COUNT,        // 3.9: each native frame of the loop runs one
  PYTHON_BY_CFRAME,       // 3.10: each runs one, and has a `cframe` on the C stack
  PYTHON_BY_CFRAME_RUN,   // 3.11 and 3.12: that `cframe` points at the innermost of several
  PYTHON_BY_ENTRY_FRAME,  // from 3.13: an entry frame on the C stack follows them in the chain
};

// The sizes of the copies that the walker makes. Every field below lies inside them.
#define PYTHON_THREAD_BYTES 256
#define PYTHON_FRAME_BYTES 128
#define PYTHON_CODE_BYTES 256

// Addresses in the process, and offsets of fields. 0 is a field that this version lacks, unless the
// field is in every version.
struct python_layout {
  __u64 interpreters;  // where the head of their list is
  __u64 text_start, text_end;
  __u64 loop_start, loop_end;  // _PyEval_EvalFrameDefault
  __u64 cold_start, cold_end;  // the part of it that the compiler has moved away
  __u16 pairing;               // enum python_pairing
  __u16 interpreter_next, interpreter_threads;
  __u16 thread_id, thread_frame, thread_cframe;
  __u16 cframe_frame, cframe_previous;
  __u16 frame_bytes, frame_previous, frame_code;
  // An index of bytes in 3.9 and of instructions in 3.10. Later it is an address.
  __u16 frame_instruction;
  __u16 frame_owner;
  __u16 frame_copy;  // without the GIL, each thread can have its own copy of the bytecode
  __u16 object_type;
  __u16 code_bytes, code_first_line, code_file, code_name, code_lines;
  __u16 code_version, code_copies, code_instructions;
  // A string's length, hash and state follow each other, as do the size, hash and data of `bytes`.
  __u16 text_length, text_ascii_data, text_wide_data;
  __u16 text_kind_shift;  // the bits `compact` and `ascii` follow the three of `kind`
};

// The fields that begin every thread state.
struct python_thread_links {
  __u64 previous, next, interpreter;
};

// A frame with this owner or a later one lies on the C stack, and runs no code of the script.
#define PYTHON_OWNED_BY_INTERPRETER 3

struct python_code_fields {
  __u64 type, name, file, lines;
  __u32 first_line;
  __u32 version;  // from 3.12
};

// An object that is freed and made again can have all of these as before. So its stamp goes on to
// take in the text of its name and of its file.
static inline __attribute__((always_inline)) __u64 python_code_stamp(
    const struct python_code_fields* code) {
  const __u64 stamp = mix(mix(mix(mix(0, code->type), code->name), code->file), code->lines);
  return mix(stamp, (__u64)code->version << 32 | code->first_line);
}

#define PYTHON_STAMPED_WORDS 8
#define PYTHON_STAMPED_BYTES (PYTHON_STAMPED_WORDS * 8ULL)

// `words` starts with the text's last PYTHON_STAMPED_BYTES bytes, or with all of it.
static inline __attribute__((always_inline)) __u64 python_text_stamp(const __u64* words,
                                                                     __u64 bytes) {
  __u64 stamp = mix(0, bytes);
  for (__u64 at = 0; at < PYTHON_STAMPED_BYTES; at += 8) {
    if (bytes < at + 8) return mix(stamp, words[at / 8] & ((1ULL << (bytes - at) * 8) - 1));
    stamp = mix(stamp, words[at / 8]);
  }
  return stamp;
}
