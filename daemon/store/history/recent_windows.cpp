#include "daemon/store/history/recent_windows.h"

#include <algorithm>
#include <utility>

#include "daemon/store/rollup/tiers.h"

namespace kheat {
namespace {

constexpr std::size_t kMostWindowsInBlock = 512;
constexpr Nanos kKeptOncePacked = 11 * kSecond;

// Only deep stacks that share little come near these. A node takes 8 bytes in a window, and some
// 50 while it is packed.
constexpr std::size_t kMostNodesInBlock = 1'000'000;
constexpr std::size_t kMostNodesKept = 3'000'000;
// All that is kept on 64 busy CPUs. A row takes some 200 bytes with its names. Beyond that many, a
// block is no slower to ask than its windows, since it has each name once.
constexpr std::size_t kMostRowsKept = 75'000;

std::size_t nodes_of(const WindowPtr& window) {
  return window->catalog ? window->catalog->stacks.size() : 0;
}

}  // namespace

void RecentWindows::add(WindowPtr window) {
  const WallTime too_old = window->end - kKeptOncePacked;
  windows_.push_back(std::move(window));
  ++unpacked_;
  nodes_ += nodes_of(windows_.back());
  rows_ += windows_.back()->rows.size();
  while (first_unpacked() > 0 &&
         (windows_.front()->end <= too_old || nodes_ > kMostNodesKept || rows_ > kMostRowsKept)) {
    nodes_ -= nodes_of(windows_.front());
    rows_ -= windows_.front()->rows.size();
    windows_.pop_front();
  }
}

std::vector<WindowPtr> RecentWindows::unpacked(std::size_t most) const {
  const auto first = windows_.begin() + static_cast<std::ptrdiff_t>(first_unpacked());
  return {first, first + static_cast<std::ptrdiff_t>(std::min(most, unpacked_))};
}

Nanos RecentWindows::backlog() const {
  Nanos length{};
  for (std::size_t i = first_unpacked(); i < windows_.size(); ++i) {
    length += std::min(windows_[i]->end - windows_[i]->start, kSecond);
  }
  return length;
}

std::size_t RecentWindows::in_next_block(bool now) const {
  if (unpacked_ == 0) return 0;
  const std::size_t first = first_unpacked();
  const WallTime end = round_down(windows_[first]->start, kBlockLength) + kBlockLength;
  std::size_t count = 0;
  std::size_t nodes = 0;
  while (count < std::min(unpacked_, kMostWindowsInBlock) && windows_[first + count]->start < end) {
    nodes += nodes_of(windows_[first + count]);
    if (count > 0 && nodes > kMostNodesInBlock) break;
    ++count;
  }
  return now || count < unpacked_ || windows_.back()->end >= end ? count : 0;
}

}  // namespace kheat
