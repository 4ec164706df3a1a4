#pragma once

#include <cstddef>
#include <deque>
#include <vector>

#include "daemon/model/window.h"

namespace kheat {

// A block is written as it ends, so this is also the most that a crash loses. It divides a minute.
inline constexpr Nanos kBlockLength = 4 * kSecond;

// The newest windows as they came: those that wait to be packed, and enough before them to answer
// the default range without decoding, on all but the largest hosts. No locking of its own.
class RecentWindows {
 public:
  // They must be in order.
  void add(WindowPtr window);
  const std::deque<WindowPtr>& all() const { return windows_; }

  // Oldest first.
  std::vector<WindowPtr> unpacked(std::size_t most = SIZE_MAX) const;
  // How long the unpacked ones are together.
  Nanos backlog() const;
  // How many unpacked windows make the next block. 0 until that block is complete, unless `now` is
  // set.
  std::size_t in_next_block(bool now) const;
  void mark_packed(std::size_t count) { unpacked_ -= count; }

 private:
  std::size_t first_unpacked() const { return windows_.size() - unpacked_; }

  std::deque<WindowPtr> windows_;
  std::size_t unpacked_ = 0;
  std::size_t nodes_ = 0;  // of all their stacks
  std::size_t rows_ = 0;
};

}  // namespace kheat
