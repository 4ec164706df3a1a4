// What the tracers read of a task, which need not be the current one.
#pragma once

#include "bpf/common/kernel_types.h"
#include "bpf/common/thread.h"

#define TASK_UNINTERRUPTIBLE 0x0002
#define TASK_DEAD 0x0080
#define TASK_WAKING 0x0200
#define TASK_NOLOAD 0x0400

struct kernfs_node {
  __u64 id;
} RELOCATED;

struct cgroup {
  struct kernfs_node* kn;
} RELOCATED;

struct css_set {
  struct cgroup* dfl_cgrp;
} RELOCATED;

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
  void* stack;
  int on_cpu;
  int wake_cpu;
  int exit_state;
  unsigned in_iowait : 1;
  struct sched_entity se;
  struct css_set* cgroups;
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
  return task->mm && !(task->flags & PF_NEVER_IN_USER_MODE);
}

static __always_inline bool is_on_cpu(const struct task_struct* task) {
  return BPF_CORE_READ_BITFIELD_PROBED(scheduled(task), on_cpu) != 0;
}

static __always_inline bool is_asleep(const struct task_struct* task) {
  const __u32 state = scheduled(task)->__state;
  return state != 0 && state != TASK_WAKING;
}

// A task's address is its key in maps: unlike its id, it lasts through exec.
static __always_inline __u64 key_of(const struct task_struct* task) { return (__u64)task; }

static __always_inline void describe_task(const struct task_struct* task,
                                          struct sample_thread* thread) {
  const struct task_struct* leader = task->group_leader;
  thread->started = leader->start_time;
  thread->cgroup = scheduled(task)->cgroups->dfl_cgrp->kn->id;
  thread->pid = task->tgid;
  thread->tid = task->pid;
  thread->exec_id = task->self_exec_id;
  bpf_probe_read_kernel(thread->name, sizeof(thread->name), task->comm);
  bpf_probe_read_kernel(thread->process_name, sizeof(thread->process_name), leader->comm);
}
