#pragma once

#include <linux/perf_event.h>

#include <cstddef>

#include "daemon/base/files.h"

namespace kheat {

// The most frames that the kernel's own walk gives. It refuses to change this while a sampler runs.
inline std::size_t perf_stack_limit() {
  static const auto limit = static_cast<std::size_t>(
      read_number("/proc/sys/kernel/perf_event_max_stack").value_or(PERF_MAX_STACK_DEPTH));
  return limit;
}

}  // namespace kheat
