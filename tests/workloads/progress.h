// A count of the work done, in a file of 8 bytes that a benchmark reads.
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>

#include "workload.h"

static inline _Atomic uint64_t* map_progress(const char* path) {
  const int file = open(path, O_RDWR | O_CLOEXEC);
  void* count = mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (count == MAP_FAILED) die(path);
  return count;
}
