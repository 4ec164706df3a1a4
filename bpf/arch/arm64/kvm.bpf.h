// The reasons for VM exits on arm64. The daemon does not load the tracer of VMs here: see kKvm.
#pragma once

#include "bpf/common/kernel_types.h"

#define EXCEPTION_CLASS_WAIT 0x01  // WFI or WFE

static __always_inline bool exit_is_halt(__u32 isa, __u32 reason) {
  return reason == EXCEPTION_CLASS_WAIT;
}
