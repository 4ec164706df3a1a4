// The sampler, for kernels that let BPF read preempt_count. That takes CONFIG_KALLSYMS_ALL.

#define READ_PREEMPT_COUNT 1
#include "bpf/sampler/sampler.bpf.h"
