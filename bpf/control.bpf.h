// The sampler's control block. The programs that watch kernel code are given the same map.
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/sampler.h"

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct sampler_control);
} control SEC(".maps");

static __always_inline void* element(void* array, __u32 index) {
  return bpf_map_lookup_elem(array, &index);
}

// Samples from before and after this call never share a row, so each row has one set of names.
static __always_inline void kernel_code_changed(void) {
  struct sampler_control* block = element(&control, 0);
  if (block) __sync_fetch_and_add(&block->code_generation, 1);
}
