// The handlers that are running on a CPU. Each is charged only its own time. That leaves out the
// handlers nested in it and, for a softirq, the hard interrupts that arrive meanwhile.
#pragma once

#include "bpf/tracers/interrupts.h"
#include "bpf/tracers/trace_table.bpf.h"

#define MOST_NESTED 4

enum { HARD_LANE, SOFT_LANE, NMI_LANE };

struct handler_run {
  __u64 token;  // what its exit tracepoint will pass
  __u64 function;
  const char* device;
  __u32 kind;
  __u32 number;
  __u64 began;
  __u64 nested;
};

struct nest {
  __u64 depth;
  __u64 time;  // the total of the outermost handlers that have ended
  __u64 away;  // what the soft clock leaves out besides hard interrupts: see interrupts_rt.bpf.h
  struct handler_run runs[MOST_NESTED];
};

// Hard and soft interrupts each have a stack of running handlers, because a hard interrupt can
// arrive while a program is updating the softirqs' stack.
PER_CPU_ARRAY(nests, struct nest, 2);

// A clock that, for soft interrupts, stands still during hard ones and while they are preempted.
static __always_inline __u64 read_clock(__u32 lane, __u64* now) {
  if (lane != SOFT_LANE) return *now = bpf_ktime_get_ns();
  const volatile struct nest* hard = element(&nests, HARD_LANE);
  if (!hard) return *now = 0;
  const volatile struct nest* soft = element(&nests, SOFT_LANE);
  if (!soft) return *now = 0;
  __u64 stolen = hard->time + soft->away;
  *now = bpf_ktime_get_ns();
  if (stolen != hard->time + soft->away) {
    stolen = hard->time + soft->away;
    *now = bpf_ktime_get_ns();
  }
  return *now - stolen;
}

static __always_inline struct handler_run* innermost(struct nest* nest) {
  __u64 index = nest->depth - 1;
  PIN(index);
  if (index >= MOST_NESTED) return 0;
  PIN(index);
  return &nest->runs[index];
}

static __always_inline bool is_inside(__u32 lane) {
  const struct nest* nest = element(&nests, lane);
  return nest && nest->depth > 0;
}

static __always_inline void record(__u32 lane, const struct handler_run* handler, __u64 duration,
                                   __u64 now) {
  struct trace_table_run run;
  if (settings.scoped && !in_scope(bpf_get_current_pid_tgid() >> 32)) return;
  if (!begin_run(&run, lane, now)) return;
  const __u64 hash = mix(mix(handler->function, (__u64)handler->device),
                         (__u64)(handler->kind + 1) << 32 | handler->number);
  struct handler_site* site = cpu_element(drafts, lane);
  if (site && !tally(&run, hash, duration, duration)) {
    *site = (struct handler_site){.function = handler->function,
                                  .kind = handler->kind,
                                  .soft = lane == SOFT_LANE,
                                  .number = handler->number};
    if (handler->device) {
      bpf_probe_read_kernel_str(site->device, sizeof(site->device), handler->device);
    }
    tally_new(&run, hash, site, WORDS_OF(*site), duration, duration);
  }
  end_run(&run);
}

// Counts as lost the handlers beyond a depth, whose exits were missed. The kernel skips a program
// that is already under way on the CPU.
static __always_inline void forget_beyond(struct nest* nest, __u64 depth,
                                          struct trace_table_lane* counters) {
  if (nest->depth <= depth) return;
  counters->lost += nest->depth - depth;
  nest->depth = depth;
}

static __always_inline bool is_in_handler_thread(const struct nest* soft) {
  return soft->depth > 0 && soft->runs[0].kind == HANDLER_THREAD;
}

static __always_inline int enter(__u32 lane, struct handler_run handler) {
  struct nest* nest = element(&nests, lane);
  struct trace_table_lane* counters = own_lane(lane);
  if (control.epoch == 0 || !nest || !counters) return 0;
  if (handler.kind == HANDLER_SOFTIRQ) {
    // A softirq runs inside no handler but a threaded one.
    struct nest* hard = element(&nests, HARD_LANE);
    if (hard) forget_beyond(hard, 0, counters);
    forget_beyond(nest, is_in_handler_thread(nest), counters);
  }
  if (nest->depth >= MOST_NESTED) forget_beyond(nest, 0, counters);
  nest->depth++;
  struct handler_run* slot = innermost(nest);
  if (!slot) return 0;
  __u64 now;
  handler.began = read_clock(lane, &now);
  *slot = handler;
  count_cost(counters, now);
  return 0;
}

// Ends the innermost handler. False if `token` is not that handler's, as when a handler began
// before tracing did.
static __always_inline bool leave(__u32 lane, __u64 token) {
  struct nest* nest = element(&nests, lane);
  const struct handler_run* handler = nest ? innermost(nest) : 0;
  if (!handler || handler->token != token) return false;
  __u64 now;
  const __u64 time = elapsed(handler->began, read_clock(lane, &now));
  // The handler of a pseudo-NMI may take the slot as soon as it is free.
  const struct handler_run ended = *handler;
  asm volatile("" ::: "memory");
  nest->depth--;
  struct handler_run* outer = innermost(nest);
  if (outer) {
    outer->nested += time;
  } else {
    nest->time += time;
  }
  record(lane, &ended, elapsed(ended.nested, time), now);
  return true;
}
