// What the kernel keeps about its own threads: their whole names, and the work that they are doing.
#pragma once

#include "bpf/common/current.bpf.h"
#include "bpf/common/thread.h"

// The bytes of "kworker/".
#define KWORKER_PREFIX 0x2f72656b726f776bULL

struct work_struct;
struct pool_workqueue;

struct worker {
  struct work_struct* current_work;
  struct pool_workqueue* current_pwq;
  char desc[24];
} RELOCATED;

struct kthread {
  void* data;
  char* full_name;  // since Linux 5.17
} RELOCATED;

struct task_struct___kthread {
  struct kthread* worker_private;
} RELOCATED;

struct task_struct___old_kthread {
  int* set_child_tid;  // held it before Linux 5.17
} RELOCATED;

// Only for a task with PF_KTHREAD.
static __always_inline const struct kthread* kthread_of(const struct task_struct* task) {
  const struct task_struct___kthread* own = (const void*)task;
  if (bpf_core_field_exists(own->worker_private)) return BPF_CORE_READ(own, worker_private);
  return (const void*)BPF_CORE_READ((const struct task_struct___old_kthread*)task, set_child_tid);
}

// Only for a task with PF_WQ_WORKER.
static __always_inline const struct worker* worker_of(const struct task_struct* task) {
  const struct kthread* kthread = kthread_of(task);
  return BPF_CORE_READ(kthread, data);
}

// `thread` has the task's own name, and zeros after it.
static __always_inline void complete_name(const struct task_struct* task,
                                          struct sample_thread* thread) {
  const struct kthread* kthread = 0;
  if (!bpf_core_field_exists(kthread->full_name) || !((char*)thread->name)[LONGEST_COMM - 1]) {
    return;
  }
  kthread = kthread_of(task);
  const char* whole = BPF_CORE_READ(kthread, full_name);
  // A thread that has renamed itself keeps the whole of its first name.
  __u64 start[2] = {};
  bpf_probe_read_kernel_str(start, sizeof(start), whole);
  if (start[0] != thread->name[0] || start[1] != thread->name[1]) return;
  const __u32 room = thread->kind == QUEUE_WORKER ? sizeof(thread->worker.rest_of_name)
                                                  : sizeof(thread->rest_of_name);
  bpf_probe_read_kernel_str(thread->rest_of_name, room, whole + LONGEST_COMM);
}

// Adds to what describe_task() found. A worker with another name is a rescuer, which serves one
// queue and is named after it.
static __always_inline void note_work_queue(const struct task_struct* task,
                                            struct sample_thread* thread) {
  if (thread->kind != QUEUE_WORKER || thread->name[0] != KWORKER_PREFIX) return;
  const struct worker* worker = worker_of(task);
  if (!BPF_CORE_READ(worker, current_work)) return;
  bpf_core_read_str(thread->worker.queue, sizeof(thread->worker.queue), &worker->desc);
}
