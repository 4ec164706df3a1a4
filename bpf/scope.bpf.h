// The processes that --pid limits recording to. The sampler keeps the map up to date; other
// objects are given its descriptor.
#pragma once

#include "bpf/kernel_types.h"

// Process id -> its leader's start time, or 0 for a process that was there before the daemon.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} scope SEC(".maps");

static __always_inline bool in_scope(const struct task_struct* task) {
  const __u32 pid = task->tgid;
  return bpf_map_lookup_elem(&scope, &pid) != 0;
}
