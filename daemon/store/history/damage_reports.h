#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "common/time.h"
#include "daemon/model/health.h"
#include "daemon/store/format/block.h"

namespace kheat {

// A block's kind, and BlockHeader::key.
using BlockKey = std::pair<BlockKind, std::uint64_t>;

// Lists the damaged blocks that are still to be deleted from the database, and tells `status` about
// damage. The block cache owns it and locks it. Each `now` is BlockCache::packed_for().
class DamageReports {
 public:
  void add(BlockKey block, Nanos now) {
    ++count_;
    last_found_ = now;
    pending_.push_back(block);
  }
  // A damaged block of the write-ahead log is only counted: there is nothing to delete.
  void add_in_wal() { ++count_; }
  // Ends the warning in `status`. The count stays.
  void clear_warning() { last_found_.reset(); }

  bool has_pending() const { return !pending_.empty(); }
  bool is_pending(BlockKey block) const { return std::ranges::count(pending_, block) > 0; }
  std::vector<BlockKey> take_pending() { return std::exchange(pending_, {}); }

  void report(Health& health, Nanos now) const {
    health.counters["history.damaged_blocks"] = count_;
    if (!last_found_ || now - *last_found_ >= kDay) return;
    health.problems.emplace_back(
        "Damaged blocks of history were found in the last day; kheat events lists what is lost. "
        "Check the disk.");
  }

 private:
  std::vector<BlockKey> pending_;
  std::uint64_t count_ = 0;
  std::optional<Nanos> last_found_;
};

}  // namespace kheat
