// The sampler's walk, as the tracers run it.
//
// A sample in a file without a table is one of thousands, but the first wait or event there may be
// the one that matters. So a tracer's walk goes on from there by frame pointer, after a gap. That
// also asks for the tables of the files further up.
#pragma once

#include "bpf/tracers/trace_table.h"
#include "bpf/unwind/user_stack.bpf.h"

#define MOST_GUESSED_FRAMES 64
// A register that is no frame pointer may lead to one return address by chance.
#define FEWEST_GUESSED_FRAMES 2

__noinline int clear_user_stack(__u32 place) {
  struct script_walk* script = script_walk_at(place);
  if (script) script->runtime = RUNTIME_NONE;
  struct user_walk* walk = walk_at(place);
  if (!walk) return 0;
  walk->stack.epoch = 0;
  walk->stack.mapping_checksum = walk->stack.inode_checksum = 0;
  return 0;
}

// The runtime whose walker took part in the place's last walk.
static __always_inline __u32 runtime_of_walk(__u32 place) {
  const struct script_walk* script = script_walk_at(place);
  return script ? script->runtime : RUNTIME_NONE;
}

// Leaves the stack's `end` as it is, so the stack is never taken for whole.
__noinline int walk_past_missing_table(__u32 place) {
  struct user_walk* walk = walk_at(place);
  if (!walk || walk->stack.end != USER_STACK_NO_TABLE) return 0;
  if (runtime_of_walk(place) != RUNTIME_NONE) return 0;  // it has gone on in its own way
  struct user_stack* stack = &walk->stack;
  const __u32 depth = stack->depth;
  const __u32 mapping_checksum = stack->mapping_checksum;
  const __u32 inode_checksum = stack->inode_checksum;
  if (depth >= USER_STACK_DEPTH - MOST_GUESSED_FRAMES) return 0;
  push_word(stack, STACK_GAP);
  int end = USER_STACK_NO_TABLE;
  for (int i = 0; i < MOST_GUESSED_FRAMES; i++) {
    if (end == USER_STACK_NO_TABLE) end = step_by_frame_pointer(place);
    if (end != WALK_GOES_ON) break;
    end = walk_one_frame(place);
  }
  if (stack->depth > depth + FEWEST_GUESSED_FRAMES) {
    stack->epoch = walk->epoch;
    return 0;
  }
  stack->depth = depth;
  stack->mapping_checksum = mapping_checksum;
  stack->inode_checksum = inode_checksum;
  return 0;
}

// False if the kernel is to walk the stack instead.
static __always_inline bool walk_for_tracer(__u32 place) {
  clear_user_stack(place);
  if (!walk_with_tables(place, ALL_WALKERS)) return false;
  walk_past_missing_table(place);
  return true;
}

// PREEMPT_RT's spinlock_t is a mutex. A ring buffer's lock was one until Linux 6.12.
struct bpf_ringbuf___sleeping {
  struct spinlock___rt {
    struct rt_mutex_base___any {
      void* owner;  // clang 21 crashes on an empty one
    } RELOCATED lock;
  } RELOCATED spinlock;
} RELOCATED;

static __always_inline bool ring_buffer_may_sleep(void) {
  return bpf_core_field_exists(((struct bpf_ringbuf___sleeping*)0)->spinlock.lock);
}

// For a current task that has a user side. `stack` is that of the place's walk. The walker takes
// locks, to ask the daemon for tables: without `may_lock` the kernel walks by frame pointer.
static __always_inline void walk_current_task(void* ctx, __u32 place, struct user_stack* stack,
                                              bool may_lock) {
  if (!may_lock || ring_buffer_may_sleep() || !walk_for_tracer(place)) {
    const long bytes = bpf_get_stack(ctx, stack->frames, sizeof(stack->frames), BPF_F_USER_STACK);
    stack->depth = bytes > 0 ? bytes / sizeof(__u64) : 0;
    stack->end = USER_STACK_FRAME_POINTERS;
  } else if (stack->end == USER_STACK_NONE) {
    stack->end = USER_STACK_IN_ENTRY;  // it is in the middle of an exec
  }
}

static __always_inline struct walk_summary summary_of(const struct user_stack* stack) {
  const __u32 checksum = stack->mapping_checksum;
  return (struct walk_summary){.mapping_checksum = checksum & MAPPING_CHECKSUM_VALID ? checksum : 0,
                               .inode_checksum = stack->inode_checksum,
                               .end = stack->end};
}
