#pragma once

#include <optional>

#include "common/error.h"

namespace kheat {

// Why this kernel can run none of the tracers, if that is so. It is asked once. For any thread.
const std::optional<Error>& kernels_refusal_to_trace();
// The same for lock waits, which need more.
const std::optional<Error>& kernels_refusal_to_trace_locks();

}  // namespace kheat
