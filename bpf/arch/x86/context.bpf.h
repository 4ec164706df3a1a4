// What a sample interrupted, on x86-64.
#pragma once

#include "bpf/common/kernel_types.h"

#if READ_PREEMPT_COUNT

// Linux 6.2 to 6.14 keep the count in a structure, the others on its own.
struct pcpu_hot {
  int preempt_count;
} RELOCATED;
extern const struct pcpu_hot pcpu_hot __ksym __weak;
extern const int __preempt_count __ksym __weak;

static __always_inline __u32 read_preempt_count(void) {
  if (&__preempt_count) return *(const int*)bpf_this_cpu_ptr(&__preempt_count);
  if (&pcpu_hot) return ((const struct pcpu_hot*)bpf_this_cpu_ptr(&pcpu_hot))->preempt_count;
  return 0;
}

#else

static __always_inline __u32 read_preempt_count(void) { return 0; }

#endif

static __always_inline __u64 sampled_address(const struct bpf_perf_event_data* ctx) {
  return ctx->regs.rip;
}

static __always_inline bool sampled_user_mode(const struct bpf_perf_event_data* ctx) {
  return ctx->regs.cs & 3;
}
