#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "daemon/push/batch.h"

namespace kheat {

struct Redating;

// What one push has still to send: its batches, and then history from `read_until` on.
struct PushQueue {
  std::uint64_t key = 0;  // a hash of its URL
  WallTime read_until{};  // 0: the start of history
  std::deque<Batch> batches;

  WallTime sent_until() const { return batches.empty() ? read_until : batches.front().range.from; }
  void redate(const Redating& redating);
};

// Nothing if there is no such file. Throws Error if it cannot be read or is damaged.
std::optional<PushQueue> load_push_queue(const std::string& path);

// Replaces the file whole, and waits for the disk. It keeps the batches that are marked as saved,
// which come first. The others are read from history again. Throws Error.
void save_push_queue(const PushQueue& queue, const std::string& path);

}  // namespace kheat
