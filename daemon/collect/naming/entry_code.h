#pragma once

#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/symbols/kernel/kernel_names.h"

namespace kheat {

// The stack, without its user frames if the kernel walked them while entry code had yet to save the
// user's registers, or in a context switch. They are then those of the previous entry, or of the
// next task. The BPF walker tells these cases by the stack pointer and the run queue, which a
// sample from the perf ring lacks, so this goes by the kernel frames' names.
RawStack without_stale_user_frames(RawStack stack, const KernelNames& code);

// Whether a kernel stack with this frame can be one of entry code alone. It depends on the address
// only, so the answer may be kept.
bool may_be_entry_code(std::uint64_t address, const KernelNames& code);

}  // namespace kheat
