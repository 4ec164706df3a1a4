// Which stack a program runs on. Every architecture keeps the user's registers at the top of a
// task's kernel stack.
#pragma once

#include "bpf/common/tasks.bpf.h"

// The default on every architecture.
#define USUAL_STACK_BYTES 16384

struct vm_struct {
  unsigned long size;  // with one page as a guard
  unsigned int nr_pages;
} RELOCATED;

struct pt_regs___sized {
} RELOCATED;

struct task_struct___stack {
  struct vm_struct* stack_vm_area;
} RELOCATED;

// The verifier allows no arithmetic between pointers, but does on a copy of their bytes.
static __always_inline __u64 address_of(const void* pointer) {
  __u64 address = 0;
  bpf_probe_read_kernel(&address, sizeof(address), &pointer);
  return address;
}

static __always_inline __u64 stack_bytes_of(const struct task_struct* task) {
  const struct task_struct___stack* own = (const void*)task;
  if (!bpf_core_field_exists(own->stack_vm_area)) return USUAL_STACK_BYTES;
  const struct vm_struct* area = BPF_CORE_READ(own, stack_vm_area);
  const __u64 size = BPF_CORE_READ(area, size);
  return size - size / (BPF_CORE_READ(area, nr_pages) + 1);
}

// The address of the task's struct pt_regs. The helper came with Linux 5.15, long before any kernel
// left a gap above the registers.
static __always_inline __u64 user_registers_of(struct task_struct* task) {
  if (KERNEL_HAS_HELPER(task_pt_regs)) return address_of((const void*)bpf_task_pt_regs(task));
  return (__u64)BPF_CORE_READ(scheduled(task), stack) + stack_bytes_of(task) -
         bpf_core_type_size(struct pt_regs___sized);
}

// The kernel builds a tracepoint's `ctx` on the stack that is in use.
static __always_inline bool runs_on_stack_of(const void* ctx, struct task_struct* task) {
  const __u64 here = address_of(ctx);
  return here >= (__u64)BPF_CORE_READ(scheduled(task), stack) && here <= user_registers_of(task);
}
