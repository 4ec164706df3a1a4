// Finds the object of V8's heap that holds an address of compiled code.
//
// A function does not say which code its frames run: that may have been replaced since, or have
// been compiled for one loop. So this searches back from the address for the object's header, and
// keeps what it finds as a hint.
#pragma once

#include "bpf/runtimes/script_walk.bpf.h"
#include "bpf/runtimes/v8.h"

_Static_assert(sizeof(struct v8_layout) <= SCRIPT_LAYOUT_WORDS * sizeof(__u64), "");

#define V8_SEARCH_BYTES 1024
#define V8_SEARCH_WORDS (V8_SEARCH_BYTES / sizeof(__u64))
// How many such blocks a search reads: for any function, and for one that is in its prologue.
#define V8_LONG_SEARCH 512
#define V8_SHORT_SEARCH 2
#define V8_PROLOGUE_REACH 120
#define V8_OBJECT_BYTES 72

// push %rbp; mov %rsp, %rbp; push %rsi; push %rdi
#define V8_PROLOGUE_CODE 0x5756e5894855ULL
#define V8_PROLOGUE_BYTES 6
// movabs $BYTECODE, %r12, which a call to the builtin that makes a baseline frame follows.
#define V8_LOAD_BYTECODE_CODE 0xbc49
#define V8_LOAD_BYTECODE_BYTES 10
#define V8_NEAR_CALL_CODE 0xe8
#define V8_TRAP_CODE 0xcc
// In place of a prologue's offset: the code is entered from a loop, whose frame it takes over.
#define V8_NO_PROLOGUE 255

enum v8_tier { V8_OTHER_CODE, V8_COPIED_INTERPRETER, V8_BASELINE, V8_OPTIMISED };

// It is one word, so that CPUs can share it without a lock.
union v8_hint {
  __u64 word;
  struct {
    __u16 distance;  // back to the first instruction, in units of V8_CODE_ALIGNMENT
    __u8 tier;       // enum v8_tier
    __u8 prologue;   // where optimised code starts to make its frame, or baseline code has one
    __u32 check;     // of the address and the code's stamp
  };
};

struct v8_walk {
  // The code that was found last.
  union v8_hint code;
  __u64 code_start, code_stamp, code_object;
  // The script that was read last in this walk. Nothing moves while the thread is stopped.
  __u64 script_field, script, script_id;
  __u64 builtins_copy;
  // The stack pointer and `fp_at` of a builtin that the native walker has. Otherwise the first is
  // 0.
  __u64 builtin_sp, builtin_fp_at;
  __u64 word;
  __u64 object[V8_OBJECT_BYTES / sizeof(__u64)];
  __u64 block[V8_SEARCH_WORDS];
};

CPU_ARRAY(v8_walks, struct v8_walk, 1);

static __always_inline const struct v8_layout* v8_layout_of(const struct script_walk* script) {
  return (const void*)script->layout;
}

// 0 if it cannot be read.
static __always_inline __u64 v8_word_at(struct v8_walk* v8, __u64 address) {
  bpf_probe_read_user(&v8->word, sizeof(v8->word), (void*)address);
  return v8->word;
}

static __always_inline __u64 v8_field(struct v8_walk* v8, __u64 object, __u64 offset) {
  return v8_is_object(object) ? v8_word_at(v8, object - V8_TAG + offset) : 0;
}

static __always_inline bool copy_v8_object(struct v8_walk* v8, __u64 object) {
  return v8_is_object(object) &&
         bpf_probe_read_user(v8->object, sizeof(v8->object), (void*)(object - V8_TAG)) == 0;
}

// The word of `object` that holds this offset, from that offset on.
static __always_inline __u64 copied_v8_field(const struct v8_walk* v8, __u64 offset) {
  PIN(offset);
  return v8->object[offset / 8 % 8] >> offset % 8 * 8;
}

// Reads the head of the code that starts there. Returns the check of a hint for `address`.
static __always_inline __u32 stamp_v8_code(struct v8_walk* v8, const struct v8_layout* layout,
                                           __u64 start, __u64 address) {
  bpf_probe_read_user(v8->object, V8_STAMPED_WORDS * sizeof(__u64),
                      (void*)(start - layout->stream_header));
  v8->code_start = start;
  v8->code_object = v8->object[V8_STREAM_CODE / sizeof(__u64)];
  v8->code_stamp = v8_code_stamp(v8->object);
  return mix(v8->code_stamp, address / V8_CODE_ALIGNMENT) >> 32;
}

// Sets the fields of the code that holds the address, if a hint tells.
static __always_inline bool recall_v8_code(const struct script_walk* script, struct v8_walk* v8,
                                           __u64 address) {
  const __u64* hint = script_hint(script, address / V8_CODE_ALIGNMENT);
  if (!hint) return false;
  v8->code.word = *(const volatile __u64*)hint;
  if (v8->code.word == 0) return false;
  const __u64 start = (address / V8_CODE_ALIGNMENT - v8->code.distance) * V8_CODE_ALIGNMENT;
  return stamp_v8_code(v8, v8_layout_of(script), start, address) == v8->code.check;
}

// Whether a header ends at `start`. Its Code object says so, and is left in `object`.
__noinline int is_v8_code_start(__u32 place, __u64 start, __u64 code) {
  struct v8_walk* v8 = element_at(v8_walks, place, 0);
  return v8 && copy_v8_object(v8, code) && v8->object[V8_CODE_START / sizeof(__u64)] == start;
}

// Looks through the block that holds the header before `start`, from there down. Returns where
// code starts, 0 to go on in the block below, or 1 to give up.
__noinline __u64 search_v8_block(__u32 place, __u64 start) {
  struct v8_walk* v8 = element_at(v8_walks, place, 0);
  const struct script_walk* script = script_walk_at(place);
  if (!v8 || !script) return 1;
  const __u64 block = (start - 1) / V8_SEARCH_BYTES * V8_SEARCH_BYTES;
  if (bpf_probe_read_user(v8->block, sizeof(v8->block), (void*)block)) return 1;
  for (__u64 end = V8_SEARCH_BYTES; end > 0; end -= V8_CODE_ALIGNMENT) {
    __u64 at = (end - v8_layout_of(script)->stream_header) / sizeof(__u64);
    PIN(at);
    const __u64* header = &v8->block[at & (V8_SEARCH_WORDS - 2)];
    // Instructions seldom look like two pointers into user space.
    const __u64 mismatch = ((header[0] ^ V8_TAG) | (header[1] ^ V8_TAG)) & 0xffff800000000007ULL;
    if (mismatch == 0 && block + end <= start && is_v8_code_start(place, block + end, header[1])) {
      return block + end;
    }
  }
  return 0;
}

// The value of `code.prologue`, or -1 if the code does not begin as its tier's does.
__noinline int find_v8_prologue(__u32 place, __u64 start, __u32 tier) {
  struct v8_walk* v8 = element_at(v8_walks, place, 0);
  if (!v8 || bpf_probe_read_user(v8->block, V8_PROLOGUE_REACH + 16, (void*)start)) return -1;
  const __u8* code = (const __u8*)v8->block;
  if (code[0] == V8_TRAP_CODE) return V8_NO_PROLOGUE;
  const __u64 sought = tier == V8_BASELINE ? V8_LOAD_BYTECODE_CODE : V8_PROLOGUE_CODE;
  const __u64 mask = tier == V8_BASELINE ? 0xffff : (1ULL << V8_PROLOGUE_BYTES * 8) - 1;
  for (int at = 0; at < V8_PROLOGUE_REACH; at++) {
    if ((*(const __u64*)(code + at) & mask) != sought) continue;
    if (tier != V8_BASELINE) return at;
    const int call = at + V8_LOAD_BYTECODE_BYTES;
    return call + (code[call] == V8_NEAR_CALL_CODE ? 5 : 7);
  }
  return -1;
}

static __always_inline enum v8_tier v8_tier_of(const struct v8_layout* layout, __u64 kind) {
  if (kind == V8_KIND_BUILTIN) return V8_COPIED_INTERPRETER;
  if (kind == layout->baseline_kind) return V8_BASELINE;
  return kind - layout->baseline_kind < V8_TIERS ? V8_OPTIMISED : V8_OTHER_CODE;
}

// Takes the code that a search has found. Returns 0 if it ends before the address.
__noinline int remember_v8_code(__u32 place, __u64 start, __u64 address) {
  struct v8_walk* v8 = element_at(v8_walks, place, 0);
  const struct script_walk* script = script_walk_at(place);
  if (!v8 || !script) return 0;
  const struct v8_layout* layout = v8_layout_of(script);
  if (address - start >= (__u32)copied_v8_field(v8, layout->code_size)) return 0;
  const __u32 tier =
      v8_tier_of(layout, copied_v8_field(v8, layout->code_flags) & V8_CODE_KIND_MASK);
  const int prologue = tier >= V8_BASELINE ? find_v8_prologue(place, start, tier) : V8_NO_PROLOGUE;
  v8->code.distance = (address - start) / V8_CODE_ALIGNMENT;
  v8->code.tier = prologue < 0 ? V8_OTHER_CODE : tier;
  v8->code.prologue = prologue;
  v8->code.check = stamp_v8_code(v8, layout, start, address);
  __u64* hint = script_hint(script, address / V8_CODE_ALIGNMENT);
  if (hint && !WALK_WILL_RESTART) *(volatile __u64*)hint = v8->code.word;
  return 1;
}

// As recall_v8_code(), by a search that goes no further down than `lowest`.
__noinline int search_v8_code(__u32 place, __u64 address, __u64 lowest) {
  __u64 start = address / V8_CODE_ALIGNMENT * V8_CODE_ALIGNMENT;
  for (int i = 0; i < V8_LONG_SEARCH && start > lowest; i++) {
    const __u64 found = search_v8_block(place, start);
    if (found != 0) return found > 1 && remember_v8_code(place, found, address);
    start = (start - 1) / V8_SEARCH_BYTES * V8_SEARCH_BYTES;
  }
  return 0;
}
