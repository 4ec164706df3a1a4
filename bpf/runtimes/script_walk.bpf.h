// What the walker of a runtime works with: its process's layout, and ways to add to the stack.
#pragma once

#include "bpf/runtimes/scripts.h"
#include "bpf/unwind/native_step.bpf.h"

// In place of an enum user_stack_end: the frame is left to the native walker.
#define WALK_NATIVE 64

// Whether reads fail only for now, and the walk will start again: see sleeper_memory.bpf.h. What is
// computed meanwhile must not be kept.
#ifndef WALK_WILL_RESTART
#define WALK_WILL_RESTART false
#endif

// The daemon fills these two only when it meets a runtime, so other hosts hold no memory for them.
struct script_tables_map {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(struct script_tables));
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __array(values, struct script_tables_map);
} script_tables SEC(".maps");

struct script_ring_map {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, SCRIPT_RING_BYTES);
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __array(values, struct script_ring_map);
} script_requests SEC(".maps");

struct script_walk {
  __u32 runtime;                  // enum script_runtime
  __u32 steps;                    // how often the runtime's step has been called in this walk
  __u32 native_end;               // why the native walker can go no further, or WALK_GOES_ON
  __u32 gap_cause;                // the native_end of the stack's first gap, or WALK_GOES_ON
  struct script_request request;  // a runtime sets `request.object` for script_frame()
  __u64 layout[SCRIPT_LAYOUT_WORDS];
};

CPU_ARRAY(script_walks, struct script_walk, 1);

static __always_inline struct script_walk* script_walk_at(__u32 place) {
  return element_at(script_walks, place, 0);
}

static __always_inline struct script_tables* shared_script_tables(void) {
  void* map = element(&script_tables, 0);
  return map ? element(map, 0) : 0;
}

// A word that outlasts the walk. It may be another subject's or another process's, or be stale.
static __always_inline __u64* script_hint(const struct script_walk* script, __u64 subject) {
  struct script_tables* tables = shared_script_tables();
  __u64 hash = mix(script->request.process, subject) >> 32;
  PIN(hash);
  return tables ? &tables->hints[hash % SCRIPT_HINTS] : 0;
}

static __always_inline struct script_memo* script_memo(const struct script_walk* script,
                                                       __u64 subject) {
  struct script_tables* tables = shared_script_tables();
  __u64 hash = mix(script->request.process, subject) >> 32;
  PIN(hash);
  return tables ? &tables->memos[hash % SCRIPT_MEMOS] : 0;
}

// The word for a position in `request.object`. The daemon is sent that object, unless it has it.
__noinline __u64 script_frame(__u32 place, __u64 position) {
  struct script_walk* script = script_walk_at(place);
  struct script_tables* tables = shared_script_tables();
  if (!script) return STACK_GAP;
  PIN(tables);
  if (!tables) return STACK_GAP;
  struct script_request* request = &script->request;
  const struct script_object* object = &request->object;
  __u64 id = mix(mix(request->process + object->kind, object->address), object->extra);
  id = mix(mix(id, object->stamp), 0) >> (64 - SCRIPT_ID_BITS);
  const __u64 word = STACK_GAP | (__u64)script->runtime << SCRIPT_RUNTIME_SHIFT |
                     id << SCRIPT_POSITION_BITS |
                     (position < SCRIPT_NO_POSITION ? position : SCRIPT_NO_POSITION);

  PIN(id);
  __u32* asked = tables->asked[SCRIPT_ASKED_BUCKET(id)];
  const __u32 tag = SCRIPT_ASKED_TAG(id);
#pragma unroll
  for (int way = 0; way < SCRIPT_ASKED_WAYS; way++) {
    if (asked[way] == tag) return word;
  }
  request->id = id;
  void* ring = element(&script_requests, 0);
  if (!ring || bpf_ringbuf_output(ring, request, sizeof(*request), 0)) return word;
#pragma unroll
  for (int way = SCRIPT_ASKED_WAYS - 1; way > 0; way--) asked[way] = asked[way - 1];
  asked[0] = tag;
  return word;
}

// False if the stack is full.
static __always_inline bool push_word(struct user_stack* stack, __u64 word) {
  __u64 depth = stack->depth;
  PIN(depth);
  if (depth >= USER_STACK_DEPTH) return false;
  stack->frames[depth] = word;
  stack->depth = depth + 1;
  return true;
}

// Adds a frame at a position in `request.object`. False if the stack is full.
static __always_inline bool push_script_frame(__u32 place, struct user_stack* stack,
                                              __u64 position) {
  return push_word(stack, script_frame(place, position));
}

// Goes on after the native walker has ended. The stack shows a cut here, and is never whole.
static __always_inline void push_gap(struct script_walk* script, struct user_stack* stack) {
  const bool has_cause = script->native_end > USER_STACK_WHOLE;
  if (script->gap_cause == WALK_GOES_ON || script->native_end == USER_STACK_NO_TABLE) {
    script->gap_cause = has_cause ? script->native_end : USER_STACK_NO_RULE;
  }
  script->native_end = WALK_GOES_ON;
  push_word(stack, STACK_GAP);
}
