// Reads the kernel's call instructions on arm64.
#pragma once

#include "bpf/common/kernel_types.h"

static __always_inline __u32 instruction_before(__u64 address) {
  __u32 instruction = 0;
  bpf_probe_read_kernel(&instruction, sizeof(instruction), (const void*)(address - 4));
  return instruction;
}

static __always_inline bool is_direct_call(__u32 instruction) { return instruction >> 26 == 0x25; }

// A module reaches a function that is too far for BL through an entry of its PLT: `adrp x16`,
// `add x16, x16` and `br x16`. Any other address is its own destination.
static __always_inline __u64 destination_of(__u64 address) {
  __u32 stub[3] = {};
  bpf_probe_read_kernel(stub, sizeof(stub), (const void*)address);
  if ((stub[0] & 0x9f00001f) != 0x90000010 || (stub[1] & 0xffc003ff) != 0x91000210 ||
      stub[2] != 0xd61f0200) {
    return address;
  }
  const __u64 pages = (stub[0] >> 5 & 0x7ffff) << 2 | (stub[0] >> 29 & 3);
  return (address & ~0xfffULL) + ((__s64)(pages << 43) >> 31) + (stub[1] >> 10 & 0xfff);
}

// The target of the direct call that ends at this address, or 0. The bytes may only look like one,
// so the daemon checks that a function starts there.
static __always_inline __u64 function_called_before(__u64 return_address) {
  const __u32 call = instruction_before(return_address);
  if (!is_direct_call(call)) return 0;
  return destination_of(return_address - 4 + ((__s64)((__u64)call << 38) >> 36));
}
