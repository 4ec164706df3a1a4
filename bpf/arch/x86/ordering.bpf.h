// Memory ordering on x86-64. Each counter has one writer.
#pragma once

#include "bpf/common/maps.bpf.h"

// Other CPUs see the new count before this CPU makes any later access. The JIT emits a locked
// instruction, which is a full fence.
static __always_inline void increment_with_fence(__u64* counter) {
  increment(counter);
  asm volatile("" ::: "memory");
}

// Other CPUs see this CPU's earlier stores before the new count. x86 never reorders stores.
static __always_inline void increment_with_release(__u64* counter) {
  *(volatile __u64*)counter += 1;
}

// This CPU's earlier loads are done before its later ones. Only the compiler could reorder them.
static __always_inline void order_loads(void) { asm volatile("" ::: "memory"); }
