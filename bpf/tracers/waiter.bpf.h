// What is kept for each thread whose waits are traced.
#pragma once

#include "bpf/common/maps.bpf.h"
#include "bpf/common/tasks.bpf.h"
#include "bpf/tracers/waits.h"

// Most stacks are no deeper than this, and every thread has room for as many frames.
#define INNER_FRAMES 64

// The user stack with which a thread left its CPU.
struct kept_stack {
  struct walk_summary summary;  // its `end` is USER_STACK_NONE if there was no walk
  __u64 epoch;                  // see struct user_stack
  __u16 depth;
  __u8 has_outer_frames;  // an entry in that map, which may be from an earlier wait
  __u8 runtime;           // enum script_runtime
  __u64 frames[INNER_FRAMES];
};

// See waits_quota.bpf.h.
struct quota_mark {
  __u64 group;  // see group_of; 0 for no mark
  __u64 queue;  // its address
  __u64 throttled;
};

// The last walk by sleepers.bpf.c, which alone writes this.
struct sleeper_mark {
  __u64 since;  // of the wait that was walked
  __u64 due;    // when to walk it again
  __u64 runtime;
};

struct waiter {
  __u64 since;     // when it left the CPU; 0 while it runs
  __u64 woken;     // may be just before `since`, if the waker was quicker than the switch
  __u64 reported;  // the task iterator has reported the wait up to this moment
  __u64 before;    // how long it had waited when tracing began
  __u32 flags;
  __u32 waker_flags;
  __u32 brief_waits;
  struct quota_mark quota;
  struct sleeper_mark sleeper;
  struct sample_thread waker;
  struct kept_stack user;
};

HASH_MAP(threads, __u64, struct waiter);

static __always_inline struct waiter* known_waiter(const struct task_struct* task) {
  const __u64 key = key_of(task);
  return task->pid != 0 ? bpf_map_lookup_elem(&threads, &key) : 0;
}
