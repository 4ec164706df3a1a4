// Tells what a sample interrupted. x86-64 only: other architectures keep preempt_count elsewhere.
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/sampler.h"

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

// `preempt_count` is 0 where it cannot be read: the sample's own interrupt is always counted.
static __always_inline enum sample_context context_of(const struct bpf_perf_event_data* ctx,
                                                      const struct task_struct* task,
                                                      __u32 preempt_count) {
  // The depth of hard interrupts is in bits 24-27 in the newer layout and 16-19 in the older.
  const __u32 newer_depth = (preempt_count >> 24) & 0xf;
  const __u32 hardirq_depth = newer_depth ? newer_depth : (preempt_count >> 16) & 0xf;
  const __u32 serving_softirq = 1 << 8;
  const __u32 flags = task->flags;

  if (hardirq_depth > 1) return SAMPLE_HARDIRQ;
  if (preempt_count & serving_softirq) return SAMPLE_SOFTIRQ;
  if (flags & PF_VCPU) return SAMPLE_GUEST;
  if (ctx->regs.cs & 3) return SAMPLE_USER;
  if (task->pid == 0 || (flags & PF_IDLE)) return SAMPLE_IDLE;
  return flags & PF_NEVER_IN_USER_MODE ? SAMPLE_KTHREAD : SAMPLE_SYSCALL;
}
