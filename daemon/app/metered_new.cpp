// kheatd's `new` and `delete`, which report to the thread's MemoryMeter. The standard library makes
// its array forms from these.
#include <malloc.h>

#include <cstdlib>
#include <new>

#include "daemon/base/memory_meter.h"

// Inlined into a caller, they read to GCC as a mismatch of `new` and free().
[[gnu::noinline]] void* operator new(std::size_t size) {
  // malloc touches few of a large block's pages, so it costs little if the meter refuses it.
  void* block = std::malloc(size);
  if (block == nullptr) throw std::bad_alloc();
  if (kheat::MemoryMeter* meter = kheat::MemoryMeter::of_this_thread()) {
    try {
      meter->allocating(malloc_usable_size(block));
    } catch (const kheat::OverBudget&) {
      std::free(block);
      throw;
    }
  }
  return block;
}

[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  try {
    return operator new(size);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

[[gnu::noinline]] void operator delete(void* block) noexcept {
  if (kheat::MemoryMeter* meter = kheat::MemoryMeter::of_this_thread()) {
    meter->freed(malloc_usable_size(block));
  }
  std::free(block);
}

[[gnu::noinline]] void operator delete(void* block, std::size_t /*size*/) noexcept {
  operator delete(block);
}
