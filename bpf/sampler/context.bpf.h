// Tells what a sample interrupted.
#pragma once

#include "bpf/arch/arch.bpf.h"
#include "bpf/common/current.bpf.h"
#include "bpf/common/preempt_rt.bpf.h"
#include "bpf/sampler/sampler.h"

// Of a sample in kernel code that is not serving an interrupt.
static __always_inline enum sample_context kernel_context_of(const struct task_struct* task) {
  return FIELD(task, flags) & PF_NEVER_IN_USER_MODE ? SAMPLE_KTHREAD : SAMPLE_SYSCALL;
}

// Whether the sample is known not to be an NMI. The depth of NMIs is in bits 28-30 in the newer
// layout, and in bits 20-23 in the older.
static __always_inline bool is_maskable(__u32 preempt_count) {
  const __u32 nmi_bits = preempt_count & 0x0f000000 ? 0x70000000 : 0x00f00000;
  return preempt_count != 0 && !(preempt_count & nmi_bits);
}

// `preempt_count` includes the sample's own interrupt, so it is 0 only where it cannot be read.
static __always_inline enum sample_context context_of(const struct bpf_perf_event_data* ctx,
                                                      const struct task_struct* task,
                                                      __u32 preempt_count) {
  // The depth of hard interrupts is in bits 24-27 in the newer layout and 16-19 in the older.
  const __u32 newer_depth = (preempt_count >> 24) & 0xf;
  const __u32 hardirq_depth = newer_depth ? newer_depth : (preempt_count >> 16) & 0xf;
  const __u32 serving_softirq = 1 << 8;
  const __u32 flags = FIELD(task, flags);

  if (hardirq_depth > 1) return SAMPLE_HARDIRQ;
  if ((preempt_count | softirq_count_of(task)) & serving_softirq) return SAMPLE_SOFTIRQ;
  if (flags & PF_VCPU) return SAMPLE_GUEST;
  if (sampled_user_mode(ctx)) return SAMPLE_USER;
  if (FIELD(task, pid) == 0 || (flags & PF_IDLE)) return SAMPLE_IDLE;
  return kernel_context_of(task);
}
