// The task that a program runs in, on kernels with and without the helpers that give it a type.
#pragma once

#include "bpf/common/kernel_types.h"

// libbpf settles this as it loads the program, and the verifier drops the branch that is not taken.
#define KERNEL_HAS_HELPER(name) bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_##name)

// Before Linux 5.11 this is a bare address, so its fields must be read with FIELD().
static __always_inline struct task_struct* current_task(void) {
  return KERNEL_HAS_HELPER(get_current_task_btf) ? bpf_get_current_task_btf()
                                                 : (void*)bpf_get_current_task();
}

// A field of a task that may be current_task(), or of something that FIELD() has led to.
#define FIELD(pointer, field)                                                             \
  ({                                                                                      \
    __auto_type owner = (pointer);                                                        \
    KERNEL_HAS_HELPER(get_current_task_btf) ? owner->field : BPF_CORE_READ(owner, field); \
  })
