#include "daemon/base/allocator.h"

#include <malloc.h>

#include <algorithm>

namespace kheat {

// By default each thread gets an arena of its own, and large blocks stay in them once freed. Giving
// all back at once instead costs a host of 256 CPUs a fifth more time, in page faults.
void size_heap_for(int cpus) {
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, std::clamp(cpus, 64, 4096) * (4 << 10));
  mallopt(M_TRIM_THRESHOLD, std::clamp(cpus, 8, 4096) * (64 << 10));
}

void trim_heap() {
  // A sanitizer has its own heap. glibc's is then never set up, and two threads would race to do
  // so.
#ifndef KHEAT_SANITIZED
  malloc_trim(0);
#endif
}

}  // namespace kheat
