#include "daemon/base/allocator.h"

#include <malloc.h>

#include <algorithm>

namespace kheat {

// By default each thread gets an arena of its own, and large blocks stay in them once freed.
void size_heap_for(int cpus) {
  constexpr int kMostCpusOfSmallHost = 32;
  if (cpus <= kMostCpusOfSmallHost) {
    mallopt(M_ARENA_MAX, 2);
    mallopt(M_MMAP_THRESHOLD, 256 << 10);
    mallopt(M_TRIM_THRESHOLD, std::max(cpus, 8) * (64 << 10));
    return;
  }
  // Here the tables of each window take megabytes, and mapping them anew would cost a tenth more
  // time, in page faults. In one arena, naming and packing take turns with the same pages.
  constexpr int kHighestMmapThreshold = 32 << 20;
  const int kept = std::min(cpus, 4096) * (128 << 10);
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, std::min(kept, kHighestMmapThreshold));
  mallopt(M_TRIM_THRESHOLD, kept);
}

void trim_heap() {
  // A sanitizer has its own heap. glibc's is then never set up, and two threads would race to do
  // so.
#ifndef KHEAT_SANITIZED
  malloc_trim(0);
#endif
}

}  // namespace kheat
