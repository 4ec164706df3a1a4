#pragma once

#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/symbols/kernel/kernel_code.h"

namespace kheat {

// The stack, without its user frames if the kernel walked them while entry code had yet to save the
// user's registers. They are then those of the previous entry. The BPF walker tells that case by
// the stack pointer, which a sample from the perf ring lacks, so this goes by the kernel frames'
// names.
RawStack without_stale_user_frames(RawStack stack, const KernelCode& code);

}  // namespace kheat
