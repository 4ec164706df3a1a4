// The running kernel function's possible callers, on x86-64.
#pragma once

#include "bpf/common/kernel_types.h"
#include "bpf/sampler/leaf.h"

#define LOWEST_KERNEL_CODE 0xffffffff80000000ULL
#define LOWEST_MODULE_CODE 0xffffffffa0000000ULL

// Only the frame-pointer unwinder has this field.
struct unwind_state {
  unsigned long* next_bp;
} RELOCATED;

// Against indirect target selection, the kernel moves indirect jumps into pages of their own. Each
// is `jmp *%reg; int3` in the upper half of a cache line, and all other bytes are int3.
static __always_inline bool is_its_thunk(__u64 address) {
  if (address < LOWEST_MODULE_CODE || !(address & 32)) return false;
  __u64 lower_half = 0;
  bpf_probe_read_kernel(&lower_half, sizeof(lower_half), (const void*)(address & ~63ULL));
  if (lower_half != 0xccccccccccccccccULL) return false;
  __u32 code = 0;
  bpf_probe_read_kernel(&code, 3, (const void*)address);
  return (code & 0xfff8ff) == 0xcce0ff || (code & 0xf8ffff) == 0xe0ff41;
}

// Returns the LEAF_ flags, and fills in `words` if there are any. `depth` is the kernel stack's.
static __always_inline __u32 read_leaf(const struct bpf_perf_event_data* ctx, __u32 depth,
                                       __u64* words) {
  const struct unwind_state* unwinder = 0;
  __u32 flags = bpf_core_field_exists(unwinder->next_bp) ? LEAF_BY_FRAME_POINTER : 0;
  if (is_its_thunk(ctx->regs.rip)) flags |= LEAF_IN_THUNK;
  if (depth == 1) flags |= LEAF_ALONE;
  if (flags == 0) return 0;
#pragma unroll
  for (__u32 i = 0; i < LEAF_WORDS; i++) {
    // One at a time, since the stack may end among them.
    bpf_probe_read_kernel(&words[i], sizeof(__u64), (const __u64*)ctx->regs.rsp + i);
    if (words[i] < LOWEST_KERNEL_CODE) words[i] = 0;
  }
  return flags;
}
