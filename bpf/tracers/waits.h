// What the tracer of waits shares with the daemon.
#pragma once

#include "bpf/common/thread.h"
#include "bpf/tracers/trace_table.h"

#define WAIT_KERNEL_DEPTH 64

enum wait_flag {
  WAIT_QUEUED = 1 << 0,  // for a CPU; otherwise blocked
  WAIT_UNINTERRUPTIBLE = 1 << 1,
  WAIT_FOR_IO = 1 << 2,
  WAIT_FOR_WORK = 1 << 3,  // a kernel thread in a sleep that adds nothing to the load average
  WAIT_IN_KTHREAD = 1 << 4,
  WAIT_BRIEF = 1 << 5,  // under the threshold, so without stack and waker
  WAIT_ENDED_BY_THREAD = 1 << 6,
  WAIT_ENDED_BY_INTERRUPT = 1 << 7,
  WAIT_ENDED_BY_OUTSIDER = 1 << 8,  // a thread outside the scope
  WAIT_CONTINUES = 1 << 9,          // it was under way at the last listing too
  WAIT_THROTTLED = 1 << 10,         // with WAIT_QUEUED: mostly for its cgroup's quota
};

// Followed by the kernel frames and then the user frames, each leaf first. The kernel leaves
// scheduler and lock functions out of a sleeper's stack. So the first kernel frame is a guess: the
// target of the call instruction in the second frame, or 0.
struct wait_site {
  struct sample_thread thread;
  struct sample_thread waker;
  __u16 flags;
  __u16 system_call;  // see bpf/common/thread.h
  __u16 kernel_depth;
  __u16 user_depth;
  struct walk_summary user;
  __u64 sleeper_since;  // that of a sleeper_stack with better user frames than these, or 0
};

// The user stack of a thread that is off its CPU, from sleepers.bpf.c. Its frames follow.
struct sleeper_stack {
  __u64 since;  // when the wait began. With the thread's id, it identifies the wait.
  __u32 tid;
  __u32 depth;
  struct walk_summary user;
};

// A wait that is under way, as the task iterator lists it. Its site's frames follow.
struct ongoing_wait {
  __u64 age;
  __u64 blocked;  // since the last listing
  __u64 queued;
  __u64 cpu;
  struct wait_site site;
};
