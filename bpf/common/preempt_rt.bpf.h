// PREEMPT_RT runs softirqs in tasks that can be preempted, so it counts them in the task and not in
// preempt_count.
#pragma once

#include "bpf/common/current.bpf.h"

struct task_struct___rt {
  int softirq_disable_cnt;
} RELOCATED;

static __always_inline bool is_preempt_rt(void) {
  return bpf_core_field_exists(((struct task_struct___rt*)0)->softirq_disable_cnt);
}

// Laid out as preempt_count is. 0 on other kernels.
static __always_inline __u32 softirq_count_of(const struct task_struct* task) {
  const struct task_struct___rt* rt = (const void*)task;
  return is_preempt_rt() ? FIELD(rt, softirq_disable_cnt) : 0;
}
