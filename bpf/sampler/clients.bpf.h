// The cgroup for which a kernel thread works, where the kernel knows it.
//
// A thread may have declared it, as loop devices and btrfs do. Otherwise the item of a work queue
// may lead to it. An item's type is told by its queue, each of which takes one type only.
#pragma once

#include "bpf/common/cgroups.bpf.h"
#include "bpf/common/kernel_threads.bpf.h"
#include "bpf/sampler/control.bpf.h"

struct cgroup_subsys_state {
  struct cgroup* cgroup;
} RELOCATED;

struct cgroup___client {
  struct cgroup_subsys_state self;
} RELOCATED;

struct kthread___client {
  struct cgroup_subsys_state* blkcg_css;
} RELOCATED;

struct mem_cgroup;

struct task_struct___client {
  struct mem_cgroup* active_memcg;
} RELOCATED;

struct workqueue_struct {
  char name[24];
} RELOCATED;

struct pool_workqueue {
  struct workqueue_struct* wq;
} RELOCATED;

struct delayed_work {
} RELOCATED;

struct bdi_writeback {
  struct delayed_work dwork;
  struct cgroup_subsys_state* memcg_css;
} RELOCATED;

struct blkcg;

struct blkcg_gq {
  struct blkcg* blkcg;
} RELOCATED;

struct bio {
  struct blkcg_gq* bi_blkg;
} RELOCATED;

// The first bytes of a name, as a word. `text` is a literal of at most 8 bytes.
#define STARTS_WITH(word, text) \
  (((word) & (~0ULL >> (72 - 8 * sizeof(text)))) == *(const __u64*)(const char[8]){text})

static __always_inline const void* pointer_at(const void* base, long offset) {
  const void* pointer = 0;
  bpf_probe_read_kernel(&pointer, sizeof(pointer), base + offset);
  return pointer;
}

// The id of a controller's cgroup. 0 for the root, which also stands for "not known", and outside
// v2, where the controller's hierarchy is not the one that names tasks. An item is freed just
// before its function returns, so this also checks that `state` leads to a cgroup at all.
static __always_inline __u64 client_id(const void* state) {
  const struct cgroup* group = BPF_CORE_READ((const struct cgroup_subsys_state*)state, cgroup);
  if (!group || BPF_CORE_READ((const struct cgroup___client*)group, self.cgroup) != group) return 0;
  if (BPF_CORE_READ(group, root, hierarchy_id) != 0 || BPF_CORE_READ(group, level) == 0) return 0;
  return BPF_CORE_READ(group, kn, id);
}

// A controller's state is the first member of its struct blkcg or struct mem_cgroup.
static __always_inline const void* state_of_bio(const struct bio* bio) {
  return bpf_core_field_exists(bio->bi_blkg) ? BPF_CORE_READ(bio, bi_blkg, blkcg) : 0;
}

// The controller's state that the item of a busy worker belongs to, or null.
static __always_inline const void* state_of_item(const struct worker* worker, const __u64* queue) {
  const void* item = BPF_CORE_READ(worker, current_work);
  if (STARTS_WITH(queue[0], "flush-")) {
    // Only the function that writes back describes its worker so.
    const struct workqueue_struct* real = BPF_CORE_READ(worker, current_pwq, wq);
    __u64 name = 0;
    bpf_core_read(&name, sizeof(name), &real->name);
    const struct bdi_writeback* writeback = 0;
    if (!bpf_core_field_exists(writeback->memcg_css) || !STARTS_WITH(name, "writebac")) return 0;
    writeback = item - bpf_core_field_offset(struct bdi_writeback, dwork);
    return BPF_CORE_READ(writeback, memcg_css);
  }
  const struct sampler_control* block = element(&control, 0);
  if (!block) return 0;
  const struct work_layouts* layouts = &block->work_layouts;
  if (STARTS_WITH(queue[0], "kcryptd") && layouts->crypt_bio != 0) {
    // A target gets a copy of the bio, without its cgroup.
    const void* request = pointer_at(pointer_at(item, layouts->crypt_bio), layouts->dm_io);
    return state_of_bio(pointer_at(request, layouts->dm_bio));
  }
  // Once the item has a flag, it is done, and its worker goes on to submit others.
  if (STARTS_WITH(queue[0], "btrfs-de") && STARTS_WITH(queue[1], "lalloc") &&
      layouts->btrfs_state != 0 && !pointer_at(item, layouts->btrfs_flags)) {
    return pointer_at(item, layouts->btrfs_state);
  }
  return 0;
}

// For a kernel thread that note_work_queue() has seen. 0 if it is not known.
static __always_inline __u64 client_of(const struct task_struct* task,
                                       const struct sample_thread* thread) {
  const struct kthread___client* kthread = (const void*)kthread_of(task);
  const struct task_struct___client* own = (const void*)task;
  const void* state = 0;
  if (bpf_core_field_exists(kthread->blkcg_css)) state = BPF_CORE_READ(kthread, blkcg_css);
  if (!state && thread->kind == QUEUE_WORKER) {
    state = state_of_item(worker_of(task), thread->worker.queue);
  }
  if (!state && bpf_core_field_exists(own->active_memcg)) state = BPF_CORE_READ(own, active_memcg);
  return state ? client_id(state) : 0;
}
