// The cgroup by which a task is known.
#pragma once

#include "bpf/common/current.bpf.h"
#include "bpf/common/thread.h"

// More than the kernel has controllers, each of which may have a hierarchy of its own.
#define MOST_HIERARCHIES 24
// Hierarchies are numbered and listed in the order of their mounting, and hosts have up to a dozen.
// From this number on, a search starts at the list's end, since each step misses the cache 3 times.
#define FIRST_LATE_HIERARCHY 6

struct list_head {
  struct list_head *next, *prev;
} RELOCATED;

struct kernfs_node {
  __u64 id;
} RELOCATED;

struct cgroup_root {
  int hierarchy_id;
} RELOCATED;

struct cgroup {
  int level;
  struct kernfs_node* kn;
  struct cgroup_root* root;
} RELOCATED;

struct cgrp_cset_link {
  struct cgroup* cgrp;
  struct list_head cgrp_link;
} RELOCATED;

struct css_set {
  struct cgroup* dfl_cgrp;
  struct list_head cgrp_links;  // to its cgroup in each hierarchy
} RELOCATED;

struct task_struct___grouped {
  struct css_set* cgroups;
} RELOCATED;

// The number of the v1 hierarchy to look in first, or 0 for none.
const volatile int cgroup_v1_hierarchy = 0;

// The id that the css_set at this address has in that hierarchy, or 0 if it is in the root there.
__noinline __u64 cgroup_v1_id(__u64 set) {
  const __u64 head = set + bpf_core_field_offset(struct css_set, cgrp_links);
  __u64 at = head;
  for (int i = 0; i < MOST_HIERARCHIES; i++) {
    const struct list_head* entry = (const void*)at;
    at = cgroup_v1_hierarchy < FIRST_LATE_HIERARCHY ? (__u64)BPF_CORE_READ(entry, next)
                                                    : (__u64)BPF_CORE_READ(entry, prev);
    if (at == head || at == 0) break;
    const struct cgrp_cset_link* link =
        (const void*)(at - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link));
    const struct cgroup* group = BPF_CORE_READ(link, cgrp);
    if (BPF_CORE_READ(group, root, hierarchy_id) != cgroup_v1_hierarchy) continue;
    return BPF_CORE_READ(group, level) > 0 ? BPF_CORE_READ(group, kn, id) : 0;
  }
  return 0;
}

// On a hybrid host, a container may be known only to v1, and a service only to v2.
static __always_inline __u64 cgroup_of(const struct task_struct* task) {
  const struct task_struct___grouped* grouped = (const void*)task;
  const __u64 v2_id = FIELD(FIELD(FIELD(FIELD(grouped, cgroups), dfl_cgrp), kn), id);
  if (cgroup_v1_hierarchy == 0) return v2_id;
  const __u64 v1_id = cgroup_v1_id((__u64)BPF_CORE_READ(grouped, cgroups));
  return v1_id != 0 ? v1_id | CGROUP_IS_V1 : v2_id;
}
