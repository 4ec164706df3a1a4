#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "daemon/model/archive.h"

namespace kheat {

// Counts the samples in which folding (see fold.h) has replaced a function or a process that the
// scan needs with [other]. One scan, and one thread.
class FoldedRows {
 public:
  explicit FoldedRows(const Needs& needs) : needs_(needs) {}

  // The window itself if it has no such samples, or else a copy that counts them under
  // Bound::history_rows.
  WindowPtr counted(const WindowPtr& window);

 private:
  void enter(const Catalog& catalog);

  Needs needs_;
  std::shared_ptr<const Catalog> catalog_;
  std::vector<std::uint8_t> stacks_, threads_;  // by id; empty where none is folded
};

}  // namespace kheat
