// The sampler, for kernels that refuse to load any program that refers to preempt_count.

#define READ_PREEMPT_COUNT 0
#include "bpf/sampler/sampler.bpf.h"
