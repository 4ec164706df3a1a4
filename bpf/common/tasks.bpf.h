// What the programs read of a task, which need not be the current one.
#pragma once

#include "bpf/common/cgroups.bpf.h"
#include "bpf/common/current.bpf.h"
#include "bpf/common/kernel_threads.bpf.h"
#include "bpf/common/thread.h"

#define TASK_INTERRUPTIBLE 0x0001
#define TASK_UNINTERRUPTIBLE 0x0002
#define TASK_DEAD 0x0080
#define TASK_WAKING 0x0200
#define TASK_NOLOAD 0x0400

struct rq {
  __u64 clock;
  __u64 clock_task;
} RELOCATED;

struct cfs_rq {
  struct rq* rq;
} RELOCATED;

struct sched_entity {
  __u64 exec_start;
  __u64 sum_exec_runtime;
  struct cfs_rq* cfs_rq;
} RELOCATED;

struct task_struct___scheduled {
  unsigned int __state;
  long state;  // before Linux 5.14
  void* stack;
  int on_cpu;
  int wake_cpu;
  int exit_state;
  unsigned in_iowait : 1;
  struct sched_entity se;
} RELOCATED;

struct seq_file;

struct bpf_iter_meta {
  struct seq_file* seq;
} RELOCATED;

struct bpf_iter__task {
  struct bpf_iter_meta* meta;
  struct task_struct* task;
} RELOCATED;

static __always_inline const struct task_struct___scheduled* scheduled(
    const struct task_struct* task) {
  return (const void*)task;
}

static __always_inline bool has_user_side(const struct task_struct* task) {
  return FIELD(task, mm) && !(FIELD(task, flags) & PF_NEVER_IN_USER_MODE);
}

static __always_inline bool is_on_cpu(const struct task_struct* task) {
  return BPF_CORE_READ_BITFIELD_PROBED(scheduled(task), on_cpu) != 0;
}

static __always_inline __u32 state_of(const struct task_struct* task) {
  return bpf_core_field_exists(scheduled(task)->__state) ? scheduled(task)->__state
                                                         : scheduled(task)->state;
}

static __always_inline bool is_asleep(const struct task_struct* task) {
  const __u32 state = state_of(task);
  return state != 0 && state != TASK_WAKING;
}

// A task's address is its key in maps: unlike its id, it lasts through exec.
static __always_inline __u64 key_of(const struct task_struct* task) { return (__u64)task; }

static __always_inline void copy_comm(__u64* to, const struct task_struct* task) {
  if (KERNEL_HAS_HELPER(get_current_task_btf)) {
    const __u64* words = (const __u64*)task->comm;
    to[0] = words[0];
    to[1] = words[1];
  } else {
    bpf_probe_read_kernel(to, sizeof(task->comm), task->comm);
  }
}

// The plain loads come before any call, so that their cache misses overlap.
static __always_inline void describe_task(const struct task_struct* task,
                                          struct sample_thread* thread) {
  const struct task_struct* leader = FIELD(task, group_leader);
  thread->started = FIELD(leader, start_time);
  thread->pid = FIELD(task, tgid);
  thread->tid = FIELD(task, pid);
  thread->exec_id = FIELD(task, self_exec_id);
  copy_comm(thread->name, task);
  __builtin_memset(thread->rest_of_name, 0, sizeof(thread->rest_of_name));
  const __u32 flags = FIELD(task, flags);
  if (flags & PF_KTHREAD) {
    thread->kind = flags & PF_WQ_WORKER ? QUEUE_WORKER : KERNEL_THREAD;
    complete_name(task, thread);
  } else {
    thread->kind = USER_THREAD;
    copy_comm(thread->process_name, leader);
  }
  thread->cgroup = cgroup_of(task);
}
