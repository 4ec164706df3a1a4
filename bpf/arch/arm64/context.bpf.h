// What a sample interrupted, on arm64.
#pragma once

#include "bpf/common/current.bpf.h"

#if READ_PREEMPT_COUNT

struct thread_info___arm64 {
  __u64 preempt_count;  // its upper half is a flag that asks for rescheduling
} RELOCATED;

struct task_struct___arm64 {
  struct thread_info___arm64 thread_info;
} RELOCATED;

// A pseudo-NMI adds one level of hard interrupt to the count if the code had interrupts masked, and
// two if it had not. So two levels in an NMI say nothing, and the stack has to tell.
static __always_inline __u32 read_preempt_count(void) {
  const struct task_struct___arm64* task = (const void*)current_task();
  const __u32 count = FIELD(task, thread_info.preempt_count);
  // The depths of NMIs and of hard interrupts are in bits 24-31 in the newer layout, and 16-23 in
  // the older.
  const __u32 depths = count >> 24 ? count >> 24 : count >> 16;
  return depths == 0x12 ? 0 : count;
}

#else

static __always_inline __u32 read_preempt_count(void) { return 0; }

#endif

static __always_inline __u64 sampled_address(const struct bpf_perf_event_data* ctx) {
  return ctx->regs.pc;
}

// The low bits of PSTATE hold the exception level, for 32-bit code too.
static __always_inline bool sampled_user_mode(const struct bpf_perf_event_data* ctx) {
  return (ctx->regs.pstate & 0xf) == 0;
}
