// What all the programs use to declare their maps, find entries, and get past the verifier.
#pragma once

#include "bpf/common/kernel_types.h"
#include "bpf/common/mix.h"

#define DECLARE_MAP(name, kind, flags, key_type, entry, entries) \
  struct {                                                       \
    __uint(type, kind);                                          \
    __uint(map_flags, flags);                                    \
    __uint(max_entries, entries);                                \
    __type(key, key_type);                                       \
    __type(value, entry);                                        \
  } name SEC(".maps")

// The daemon sizes these two kinds of map before it loads them. It reads and writes a SHARED_ARRAY
// through mmap.
#define SHARED_ARRAY(name, entry) \
  DECLARE_MAP(name, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, __u32, entry, 1)
#define HASH_MAP(name, key_type, entry) DECLARE_MAP(name, BPF_MAP_TYPE_HASH, 0, key_type, entry, 1)

#define PER_CPU_ARRAY(name, entry, entries) \
  DECLARE_MAP(name, BPF_MAP_TYPE_PERCPU_ARRAY, 0, __u32, entry, entries)

// An optimisation barrier, against code that the verifier rejects. It keeps the compiler from
// checking one copy of a value and using another, from using a value ahead of its check, from
// testing two pointers at once, and from turning a mask back into a branch.
#define PIN(value) asm volatile("" : "+r"(value))

static __always_inline void* element(void* array, __u32 index) {
  return bpf_map_lookup_elem(array, &index);
}

// Starts to load the cache lines of an object's first `bytes`. A sample finds the caches and the
// TLB cold, and misses that are started together take little longer than one.
static __always_inline void prefetch(const void* object, __u32 bytes) {
  if (!object) return;
#pragma unroll
  for (__u32 at = 0; at < bytes; at += 64) (void)((const volatile __u8*)object)[at];
}

// Atomic, and orders nothing. For a stronger order, newer versions of clang emit an instruction
// that Linux 5.10 does not know.
static __always_inline void increment(__u64* counter) {
  __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}
