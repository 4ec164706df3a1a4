// Tells a wait for a cgroup's CPU quota from a wait for a CPU. To the scheduler's tracepoints both
// are a runnable thread that does not run.
//
// A cgroup has a queue on each CPU, which adds up the time for which it, or a cgroup above it, was
// throttled. A thread notes that sum when it becomes runnable, and looks again when it runs. That
// holds whether the kernel throttles whole queues, or, from Linux 6.18, each thread as it returns
// to user space.
#pragma once

#include "bpf/common/tasks.bpf.h"
#include "bpf/tracers/trace_table.bpf.h"
#include "bpf/tracers/waiter.bpf.h"

// Real-time and deadline threads have priorities below this, and no such quota.
#define FIRST_FAIR_PRIORITY 100

struct rq___quota {
  __u64 clock;
  __u64 clock_pelt;
  unsigned long lost_idle_time;
} RELOCATED;

struct cgroup_subsys_state {
  __u64 serial_nr;
} RELOCATED;

struct task_group {
  struct cgroup_subsys_state css;
} RELOCATED;

struct cfs_rq___quota {
  struct rq___quota* rq;
  struct task_group* tg;
  int throttle_count;
  // From Linux 6.6: when the throttling under way began, and the sum of all before.
  __u64 throttled_clock_self;
  __u64 throttled_clock_self_time;
  // The same by the clock of load tracking, which runs slow while a busy CPU is at a low frequency.
  __u64 throttled_clock_pelt;
  __u64 throttled_clock_pelt_time;
} RELOCATED;

struct task_struct___quota {
  int prio;
} RELOCATED;

// Null if no quota can hold the task back.
static __always_inline const struct cfs_rq___quota* quota_queue_of(const struct task_struct* task) {
  if (!bpf_core_field_exists(((struct cfs_rq___quota*)0)->throttle_count)) return 0;
  if (((const struct task_struct___quota*)task)->prio < FIRST_FAIR_PRIORITY) return 0;
  return (const void*)scheduled(task)->se.cfs_rq;
}

static __always_inline bool is_throttled_now(const struct task_struct* task) {
  const struct cfs_rq___quota* queue = quota_queue_of(task);
  return queue && queue->throttle_count > 0;
}

// The total length of the finished periods of throttling, for the queue at this address.
static __always_inline __u64 time_throttled(__u64 address) {
  const struct cfs_rq___quota* queue = (const void*)address;
  if (!bpf_core_field_exists(queue->throttle_count)) return 0;
  return bpf_core_field_exists(queue->throttled_clock_self_time)
             ? BPF_CORE_READ(queue, throttled_clock_self_time)
             : BPF_CORE_READ(queue, throttled_clock_pelt_time);
}

static __always_inline __u64 age_of_throttling(const struct cfs_rq___quota* queue) {
  if (queue->throttle_count == 0) return 0;
  if (bpf_core_field_exists(queue->throttled_clock_self)) {
    const __u64 began = queue->throttled_clock_self;
    return began != 0 ? elapsed(began, queue->rq->clock) : 0;
  }
  return elapsed(queue->throttled_clock_pelt, queue->rq->clock_pelt - queue->rq->lost_idle_time);
}

// Names the group that owns the task's queue on every CPU. The kernel never reuses this number.
// It is 0 if no quota can hold the task back.
static __always_inline __u64 group_of(const struct task_struct* task) {
  const struct cfs_rq___quota* queue = quota_queue_of(task);
  return queue ? queue->tg->css.serial_nr : 0;
}

// The task has just become runnable, on the CPU that it will wait for. A queue that has never been
// throttled is marked too, since its first throttling may fall into this wait.
static __always_inline void mark_quota(const struct task_struct* task, struct quota_mark* mark) {
  const struct cfs_rq___quota* queue = quota_queue_of(task);
  mark->group = group_of(task);
  if (!queue) return;
  mark->queue = (__u64)queue;
  mark->throttled = time_throttled((__u64)queue) + age_of_throttling(queue);
}

// Whether the quota took most of the time since the mark. The task may have moved to another CPU
// since, so this reads the marked queue, unless that may have been freed with its group.
static __always_inline bool was_throttled(const struct task_struct* task,
                                          const struct quota_mark* mark, __u64 queued) {
  if (mark->group == 0 || mark->group != group_of(task)) return false;
  return 2 * elapsed(mark->throttled, time_throttled(mark->queue)) > queued;
}
