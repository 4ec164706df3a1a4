// Takes a thread's user stack as it leaves its CPU, with the sampler's walker, and keeps it until
// the wait ends.
//
// sched_switch fires under the run queue's lock with interrupts off, while the thread's memory is
// still in place. Nothing here may sleep or wake a task. A read of user memory fails rather than
// faults, and a ring buffer wakes its reader later, through irq_work. A sample in an NMI can
// interrupt the walk, so the walker's memory for each CPU is not the sampler's.
#pragma once

#include "bpf/sampler/sampler.h"
#include "bpf/tracers/tracer_walk.bpf.h"
#include "bpf/tracers/waiter.bpf.h"

#define OUTER_FRAMES (USER_STACK_DEPTH - INNER_FRAMES)

struct outer_part {
  __u64 frames[OUTER_FRAMES];
};

// By thread. A map must take all its memory at once, so only some threads have room in this one.
HASH_MAP(outer_frames, __u64, struct outer_part);

static __always_inline void forget_user_stack(struct kept_stack* kept) {
  kept->summary = (struct walk_summary){};
  kept->epoch = 0;
  kept->depth = 0;
}

static __always_inline void release_outer_frames(__u64 key, struct kept_stack* kept) {
  if (kept->has_outer_frames) bpf_map_delete_elem(&outer_frames, &key);
  kept->has_outer_frames = false;
}

// Copies the place's stack to the thread's waiter.
static __noinline int keep_user_stack(const struct task_struct* task, __u32 place) {
  struct waiter* waiter = known_waiter(task);
  if (!waiter) return 0;
  const struct user_walk* walk = walk_at(place);
  if (!walk) return 0;
  const struct user_stack* stack = &walk->stack;
  struct kept_stack* kept = &waiter->user;
  const __u64 key = key_of(task);
  kept->summary = summary_of(stack);
  kept->epoch = stack->epoch;
  kept->depth = stack->depth;
  kept->runtime = runtime_of_walk(place);
  __u64 inner = stack->depth;
  PIN(inner);
  if (inner <= INNER_FRAMES) {
    bpf_probe_read_kernel(kept->frames, inner * sizeof(__u64), stack->frames);
    release_outer_frames(key, kept);
    return 0;
  }
  bpf_probe_read_kernel(kept->frames, sizeof(kept->frames), stack->frames);
  if (bpf_map_update_elem(&outer_frames, &key, stack->frames + INNER_FRAMES, BPF_ANY) == 0) {
    kept->has_outer_frames = true;
  } else {
    kept->summary = (struct walk_summary){.end = USER_STACK_NO_ROOM};
    kept->depth = INNER_FRAMES;
  }
  return 0;
}

// For the current task, which has a user side.
static __always_inline void take_user_stack(void* ctx, const struct task_struct* task) {
  const __u32 place = own_place();
  struct user_walk* walk = walk_at(place);
  if (!walk) return;
  walk_current_task(ctx, place, &walk->stack, true);
  keep_user_stack(task, place);
}

// Puts the user frames of a thread that is off its CPU at `frames`, and describes them in the site.
// A stack that was not walked has its leaf, which is in the saved registers.
static __always_inline void describe_user_stack(struct task_struct* task,
                                                const struct kept_stack* kept,
                                                struct wait_site* site, __u64* frames) {
  site->user = kept->summary;
  site->user_depth = 0;
  if (site->user.end == USER_STACK_NONE) {
    if (!has_user_side(task)) return;
    frames[0] = user_address_of(task);
    site->user_depth = 1;
    site->user.end = USER_STACK_FRAME_POINTERS;
    return;
  }
  __u64 depth = kept->depth;
  PIN(depth);
  if (depth <= INNER_FRAMES) {
    bpf_probe_read_kernel(frames, depth * sizeof(__u64), kept->frames);
  } else {
    const __u64 key = key_of(task);
    const struct outer_part* outer = bpf_map_lookup_elem(&outer_frames, &key);
    if (!outer || depth > USER_STACK_DEPTH) return;
    bpf_probe_read_kernel(frames, sizeof(kept->frames), kept->frames);
    bpf_probe_read_kernel(frames + INNER_FRAMES, sizeof(*outer), outer);
  }
  site->user_depth = depth;
}
