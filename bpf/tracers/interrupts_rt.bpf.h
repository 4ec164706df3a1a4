// What a context switch means to handlers on PREEMPT_RT.
//
// Softirqs there can be preempted and can wait for locks, and another task may run softirqs on the
// CPU meanwhile. So the soft nest belongs to the task: it is put aside while the task is off the
// CPU, and its clock then goes on from where it stopped.
//
// Most devices' handlers run in threads there, and no tracepoint marks their calls. A run of one
// lasts from when its thread gets the CPU after a sleep until it sleeps again.
#pragma once

#include "bpf/common/preempt_rt.bpf.h"
#include "bpf/common/tasks.bpf.h"
#include "bpf/tracers/interrupts_nest.bpf.h"

// It is TASK_WAKING if another CPU is already waking the task.
#define STATE_AWAITS_WORK (TASK_INTERRUPTIBLE | TASK_WAKING)

struct irqaction___threaded {
  void* thread_fn;
  struct task_struct* thread;
  unsigned int irq;
  const char* name;
} RELOCATED;

// By thread id. In here, `time` is the soft clock's last reading.
HASH_MAP(preempted_nests, __u32, struct nest);

// Null unless the task is the thread of an interrupt's handler.
static __always_inline const struct irqaction___threaded* action_of(
    const struct task_struct* task) {
  char name[4] = {};
  if (!(task->flags & PF_KTHREAD)) return 0;
  bpf_core_read(name, sizeof(name), &task->comm);
  if (name[0] != 'i' || name[1] != 'r' || name[2] != 'q' || name[3] != '/') return 0;
  const struct kthread* kthread = kthread_of(task);
  const struct irqaction___threaded* action = BPF_CORE_READ(kthread, data);
  return BPF_CORE_READ(action, thread) == task ? action : 0;
}

static __always_inline void switch_out(struct nest* nest, const struct task_struct* task,
                                       bool preempted) {
  if (nest->depth == 0) return;
  const __u32 state = preempted ? 0 : state_of(task);
  // Its interrupt has been freed, and perhaps the device's name with it.
  if (state & TASK_DEAD) {
    nest->depth = 0;
    return;
  }
  if ((state & STATE_AWAITS_WORK) && leave(SOFT_LANE, (__u64)task)) return;
  const __u32 tid = task->pid;
  __u64 now;
  nest->time = read_clock(SOFT_LANE, &now);
  struct trace_table_lane* counters = own_lane(SOFT_LANE);
  if (bpf_map_update_elem(&preempted_nests, &tid, nest, BPF_ANY) != 0 && counters) {
    forget_beyond(nest, 0, counters);
  }
  nest->depth = 0;
}

static __always_inline void switch_in(struct nest* nest, const struct task_struct* task) {
  const __u32 tid = task->pid;
  const struct nest* kept = bpf_map_lookup_elem(&preempted_nests, &tid);
  if (kept) {
    __u64 now;
    const __u64 away = nest->away + read_clock(SOFT_LANE, &now) - kept->time;
    *nest = *kept;
    nest->away = away;
    bpf_map_delete_elem(&preempted_nests, &tid);
    return;
  }
  const struct irqaction___threaded* action = action_of(task);
  if (!action) return;
  enter(SOFT_LANE, (struct handler_run){.token = (__u64)task,
                                        .function = (__u64)BPF_CORE_READ(action, thread_fn),
                                        .device = BPF_CORE_READ(action, name),
                                        .kind = HANDLER_THREAD,
                                        .number = BPF_CORE_READ(action, irq)});
}
