// Where the kernel keeps things, on x86-64.
#pragma once

#include "bpf/common/kernel_types.h"

// The kernel's image and its modules lie in the last 2 GiB.
static __always_inline bool may_have_symbol(__u64 address) { return address >= -(2ULL << 30); }
