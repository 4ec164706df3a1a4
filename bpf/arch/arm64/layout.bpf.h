// Where the kernel keeps things, on arm64.
#pragma once

#include "bpf/common/kernel_types.h"

// The kernel's image and its modules lie above the linear map, which holds what kmalloc returns.
// With 48 or 52 bits of address, that map ends here. With fewer, it ends higher.
static __always_inline bool may_have_symbol(__u64 address) { return address >= -(1ULL << 47); }
