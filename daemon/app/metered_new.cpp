// kheatd's `new` and `delete`, which report to the thread's MemoryMeter. The standard library makes
// its array forms from these.
#include <malloc.h>

#include <bit>
#include <cstdlib>
#include <new>

#include "daemon/base/memory_meter.h"

namespace {

// A protobuf map notes its new size before it allocates its new table, and so crashes when it is
// destroyed after a throw there. Its table is a power of two, and an answer's maps are small.
bool could_be_map_table(std::size_t size) {
  return size >= 64 && size <= 8192 && std::has_single_bit(size);
}

}  // namespace

// These are not inlined, since GCC would then warn of a mismatch of `new` and free().
[[gnu::noinline]] void* operator new(std::size_t size) {
  // malloc touches few of a large block's pages, so it costs little if the meter refuses it.
  void* block = std::malloc(size);
  if (block == nullptr) throw std::bad_alloc();
  if (kheat::MemoryMeter* meter = kheat::MemoryMeter::of_this_thread()) {
    try {
      meter->allocating(malloc_usable_size(block), !could_be_map_table(size));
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
