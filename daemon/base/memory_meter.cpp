#include "daemon/base/memory_meter.h"

#include <algorithm>
#include <exception>

namespace kheat {
namespace {

// The budget is shared, so it is drawn on in steps rather than at each allocation.
constexpr std::int64_t kDrawStep = 256 << 10;

}  // namespace

bool MemoryBudget::take(std::uint64_t bytes) {
  for (std::uint64_t used = used_; used + bytes <= limit_;) {
    if (used_.compare_exchange_weak(used, used + bytes)) return true;
  }
  return false;
}

MemoryMeter::~MemoryMeter() {
  current = nullptr;
  budget_.give_back(drawn_);
}

void MemoryMeter::allocating(std::size_t bytes, bool may_throw) {
  const std::int64_t wanted = held_ + static_cast<std::int64_t>(bytes);
  if (wanted > drawn_) {
    const std::int64_t more = wanted - drawn_ + kDrawStep;
    if (budget_.take(more)) {
      drawn_ += more;
    } else if (may_throw && lenient == 0 && std::uncaught_exceptions() == 0 &&
               wanted > (bytes < kDrawStep ? drawn_ : 0) + kOverdraft) {
      throw OverBudget();
    }
  }
  held_ = wanted;
  peak_ = std::max(peak_, held_);
}

void MemoryMeter::freed(std::size_t bytes) noexcept {
  // Freeing what another thread allocated must not take the count below zero.
  held_ = std::max<std::int64_t>(held_ - static_cast<std::int64_t>(bytes), 0);
  const std::int64_t spare = drawn_ - held_ - kDrawStep;
  if (spare < kDrawStep) return;
  budget_.give_back(spare);
  drawn_ -= spare;
}

}  // namespace kheat
