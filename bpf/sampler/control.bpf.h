// The sampler's control block. The programs that watch kernel code are given the same map.
#pragma once

#include "bpf/common/maps.bpf.h"
#include "bpf/sampler/sampler.h"

SHARED_ARRAY(control, struct sampler_control);

// Raises the code generation. Samples from before and after this call never share a row, so a row's
// addresses always mean the same code.
static __always_inline void kernel_code_changed(void) {
  struct sampler_control* block = element(&control, 0);
  if (block) increment(&block->code_generation);
}
