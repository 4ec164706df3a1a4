// The reasons for VM exits on x86-64.
#pragma once

#include "bpf/arch/x86/kvm.h"
#include "bpf/common/kernel_types.h"

#define VMX_HLT 12
#define SVM_HLT 0x78
#define SVM_IDLE_HLT 0xa6

// Whether the guest left because its CPU has nothing to do.
static __always_inline bool exit_is_halt(__u32 isa, __u32 reason) {
  return isa == ISA_VMX ? (reason & 0xffff) == VMX_HLT
                        : reason == SVM_IDLE_HLT || reason == SVM_HLT;
}
