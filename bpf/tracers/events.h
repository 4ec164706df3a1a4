// What the tracer of one perf event or tracepoint shares with the daemon.
#pragma once

#include "bpf/common/thread.h"
#include "bpf/sampler/leaf.h"
#include "bpf/tracers/trace_table.h"

#define EVENT_KERNEL_DEPTH 76

// Fixed before the program is loaded.
struct event_settings {
  __u32 system_call;  // only within this one, as a value of bpf/common/thread.h; 0: anywhere
  __u32 enters_call;  // with that: the second argument is the number of the call
  __u32 interrupts;   // the event comes by interrupt, and not from a call in the kernel's code
  __u32 under_locks;  // it may fire while the walker of user stacks takes its own locks
};

// Followed by the kernel frames and then the user frames, each leaf first. Its cells count samples,
// and their totals add up the samples' periods.
struct event_site {
  struct sample_thread thread;
  __u64 leaf_words[LEAF_WORDS];
  struct walk_summary user;
  __u16 system_call;
  __u16 user_depth;
  __u8 kernel_depth;
  __u8 leaf_flags;
  __u8 thinning;  // see budget.bpf.h
  __u8 context;   // enum sample_context; only the stack shows an interrupt
};
