#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace kheat {

// Maps pairs of ids to a non-zero id, in one flat array: queries do millions of these lookups, and
// a node-based map spends most of that time allocating. One thread.
class PairIndex {
 public:
  // The pair's id, or 0 if the pair is new, in which case the caller assigns one through the
  // reference before the next call.
  std::uint32_t& operator()(std::uint32_t first, std::uint32_t second) {
    if (2 * (used_ + 1) > slots_.size()) grow();
    Slot& slot = slots_[place_of(first, second)];
    if (slot.id == 0) {
      slot = {first, second, 0};
      ++used_;
    }
    return slot.id;
  }

  // The pair's id, or 0.
  std::uint32_t find(std::uint32_t first, std::uint32_t second) const {
    return slots_.empty() ? 0 : slots_[place_of(first, second)].id;
  }

  // Keeps its room.
  void clear() {
    std::fill(slots_.begin(), slots_.end(), Slot{});
    used_ = 0;
  }

 private:
  struct Slot {
    std::uint32_t first = 0;
    std::uint32_t second = 0;
    std::uint32_t id = 0;
  };

  std::size_t place_of(std::uint32_t first, std::uint32_t second) const {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    std::uint64_t hash = (std::uint64_t{first} << 32U | second) * kGoldenRatio;
    hash = (hash ^ hash >> 32U) * kGoldenRatio;
    for (std::size_t at = hash >> 32U;; ++at) {
      at &= slots_.size() - 1;
      const Slot& slot = slots_[at];
      if (slot.id == 0 || (slot.first == first && slot.second == second)) return at;
    }
  }

  void grow() {
    const std::vector<Slot> old =
        std::exchange(slots_, std::vector<Slot>(slots_.empty() ? 64 : 2 * slots_.size()));
    for (const Slot& slot : old) {
      if (slot.id != 0) slots_[place_of(slot.first, slot.second)] = slot;
    }
  }

  std::vector<Slot> slots_;
  std::size_t used_ = 0;
};

}  // namespace kheat
