// What the tracer of virtual machines shares with the daemon.
#pragma once

#include "bpf/common/thread.h"

#define VM_ARGUMENT_BYTES 2048

// Where kvm_exit's record has its 32-bit fields.
struct exit_fields {
  __u32 reason;
  __u32 isa;
  __u32 vcpu;
};

// What a vCPU's thread is doing. These are kheat::VmTime.
enum vcpu_activity {
  VCPU_GUEST,
  VCPU_KVM,
  VCPU_VMM,
  VCPU_QUEUED,
  VCPU_BLOCKED,
  VCPU_HALTED,
  VCPU_POLLING,
};

// These are kheat::ExitFlag.
enum exit_flag {
  EXIT_TO_USER_SPACE = 1 << 0,
  EXIT_PORT = 1 << 1,
  EXIT_MMIO = 1 << 2,
  EXIT_WRITE = 1 << 3,
};

enum vm_site_kind {
  VM_SITE_EXIT,
  VM_SITE_ACTIVITY,
  VM_SITE_ARGUMENTS,  // the start of the VMM's command line follows
};

struct vm_occurrence {
  __u16 kind;
  __u16 isa;
  __u32 vcpu;
  __u32 what;  // an exit's reason, or an activity
  __u32 flags;
  __u64 address;
};

struct vm_site {
  struct sample_thread thread;
  struct vm_occurrence occurrence;
};

enum listed_role { LISTED_THREAD, LISTED_VCPU, LISTED_KERNEL_WORKER, LISTED_USER_WORKER };

// A thread that may be part of a VM, as the task iterator lists it.
struct listed_thread {
  struct sample_thread thread;
  // For a vCPU, the time in its activity that is not reported yet. For any other thread, all the
  // CPU time that it has used.
  __u64 time;
  __u16 role;
  __u16 activity;
  __u32 vcpu;
};
