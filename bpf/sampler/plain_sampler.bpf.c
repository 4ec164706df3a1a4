// The sampler, for kernels that refuse a program that so much as mentions preempt_count.

#define READ_PREEMPT_COUNT 0
#include "bpf/sampler/sampler.bpf.h"
