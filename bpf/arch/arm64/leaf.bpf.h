// The running kernel function's possible caller, on arm64.
#pragma once

#include "bpf/common/kernel_types.h"
#include "bpf/sampler/leaf.h"

// Returns the LEAF_ flags, and fills in `words`.
static __always_inline __u32 read_leaf(const struct bpf_perf_event_data* ctx, __u32 depth,
                                       __u64* words) {
  // Pointer authentication signs the link register in bits that are all ones in a kernel address.
  // With fewer than 48 address bits some of the signature stays, and the word then names no code.
  words[0] = ctx->regs.regs[30] | 0xffff000000000000ULL;
  return LEAF_BY_FRAME_POINTER;
}
