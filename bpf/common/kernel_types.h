// The kernel types that the programs read, with only the fields that they use. libbpf relocates
// each access against the running kernel's BTF, so the build needs no kernel's.
#pragma once

#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define RELOCATED __attribute__((preserve_access_index))

#define PF_VCPU 0x00000001
#define PF_IDLE 0x00000002
#define PF_IO_WORKER 0x00000010
#define PF_WQ_WORKER 0x00000020
#define PF_SIGNALED 0x00000400
#define PF_USER_WORKER 0x00004000
#define PF_KTHREAD 0x00200000
#define PF_NEVER_IN_USER_MODE (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER)

struct mm_struct {
  int map_count;
  unsigned long exec_vm;
  unsigned long start_stack;
} RELOCATED;

struct task_struct {
  unsigned int flags;
  int pid;
  int tgid;
  struct task_struct* group_leader;
  struct mm_struct* mm;
  __u64 start_time;
  __u64 self_exec_id;
  char comm[16];
} RELOCATED;
