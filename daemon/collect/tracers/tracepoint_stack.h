#pragma once

#include "daemon/collect/naming/namer.h"

namespace kheat {

// Names a stack that a tracepoint's BPF program took, and leaves out that program and the kernel's
// way into it. So the leaf is the function that holds the tracepoint.
Namer::Stack stack_at_tracepoint(Namer& namer, const RawStack& raw, std::uint64_t samples = 0);

}  // namespace kheat
