// Memory ordering on arm64, which reorders both loads and stores.
//
// BPF has no fence. The JIT turns an atomic add into STADD, which orders nothing, unless the add
// fetches the old value. Then it emits LDADDAL, or a loop with a store-release and DMB ISH, and
// both are full fences. Older versions of clang emit the fetching form only if the value is used.
#pragma once

#include "bpf/common/maps.bpf.h"

// Other CPUs see the new count before this CPU makes any later access.
static __always_inline void increment_with_fence(__u64* counter) {
  __u64 old = __sync_fetch_and_add(counter, 1);
  PIN(old);
}

// Other CPUs see this CPU's earlier stores before the new count.
static __always_inline void increment_with_release(__u64* counter) {
  increment_with_fence(counter);
}

// This CPU's earlier loads are done before its later ones.
static __always_inline void order_loads(void) {
  __u64 unused = 0;
  __u64* counter = &unused;
  PIN(counter);
  increment_with_fence(counter);
}
