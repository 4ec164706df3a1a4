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

#define SCRIPT_NOTES 32

// What has been read earlier in this walk. No code is replaced while it has a frame on the stack.
struct script_note {
  __u64 key;
  __u64 value;
};

struct script_walk {
  __u32 runtime;                  // enum script_runtime
  __u32 steps;                    // how often the runtime's step has been called in this walk
  __u32 native_end;               // why the native walker can go no further, or WALK_GOES_ON
  __u32 gap_cause;                // the native_end of the stack's first gap, or WALK_GOES_ON
  struct script_request request;  // a runtime sets `request.object` for script_code()
  __u64 salt;                     // of the notes' keys, so that no earlier walk's note matches
  struct script_note notes[SCRIPT_NOTES];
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
  if (!tables) return 0;
  PIN(tables);
  return &tables->hints[hash % SCRIPT_HINTS];
}

static __always_inline struct script_memo* script_memo(const struct script_walk* script,
                                                       __u64 subject) {
  struct script_tables* tables = shared_script_tables();
  __u64 hash = mix(script->request.process, subject) >> 32;
  PIN(hash);
  if (!tables) return 0;
  PIN(tables);
  return &tables->memos[hash % SCRIPT_MEMOS];
}

static __always_inline struct script_note* place_of_note(struct script_walk* script,
                                                         __u64 subject) {
  __u64 hash = mix(0, subject) >> 32;
  PIN(hash);
  return &script->notes[hash % SCRIPT_NOTES];
}

// 0 if this walk has no note on the subject.
static __always_inline __u64 noted(struct script_walk* script, __u64 subject) {
  const struct script_note* note = place_of_note(script, subject);
  return note->key == script->salt + subject ? note->value : 0;
}

static __always_inline __u64 take_note(struct script_walk* script, __u64 subject, __u64 value) {
  *place_of_note(script, subject) = (struct script_note){script->salt + subject, value};
  return value;
}

// The bucket of `request.id` among the ids that have been sent, or null.
static __always_inline __u32* asked_beside(const struct script_walk* script) {
  struct script_tables* tables = shared_script_tables();
  if (!tables) return 0;
  PIN(tables);
  return tables->asked[SCRIPT_ASKED_BUCKET(script->request.id)];
}

// Sends `request` to the daemon, unless it has it.
__noinline int send_script_request(__u32 place) {
  struct script_walk* script = script_walk_at(place);
  if (!script) return 0;
  __u32* asked = asked_beside(script);
  if (!asked) return 0;
  const __u32 tag = SCRIPT_ASKED_TAG(script->request.id);
#pragma unroll
  for (int way = 0; way < SCRIPT_ASKED_WAYS; way++) {
    if (asked[way] == tag) return 0;
  }
  void* ring = element(&script_requests, 0);
  if (!ring || bpf_ringbuf_output(ring, &script->request, sizeof(script->request), 0)) return 0;
#pragma unroll
  for (int way = SCRIPT_ASKED_WAYS - 1; way > 0; way--) asked[way] = asked[way - 1];
  asked[0] = tag;
  return 0;
}

// The word for position 0 in `request.object`, which the daemon is told of.
static __always_inline __u64 script_code(__u32 place, struct script_walk* script) {
  struct script_request* request = &script->request;
  const struct script_object* object = &request->object;
  const __u64 id = mix(mix(request->process + object->kind, object->address), object->extra);
  request->id = mix(mix(id, object->stamp), 0) >> (64 - SCRIPT_ID_BITS);
  const __u32* asked = asked_beside(script);
  if (!asked || asked[0] != SCRIPT_ASKED_TAG(request->id)) send_script_request(place);
  return STACK_GAP | (__u64)script->runtime << SCRIPT_RUNTIME_SHIFT |
         request->id << SCRIPT_POSITION_BITS;
}

static __always_inline __u64 script_frame(__u64 code, __u64 position) {
  return code | (position < SCRIPT_NO_POSITION ? position : SCRIPT_NO_POSITION);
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

// Adds a frame at a position in `request.object`. Returns 0 if the stack is full.
__noinline int push_script_frame(__u32 place, __u64 position) {
  struct script_walk* script = script_walk_at(place);
  struct user_walk* walk = walk_at(place);
  if (!script) return 0;
  PIN(walk);
  return walk && push_word(&walk->stack, script_frame(script_code(place, script), position));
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
