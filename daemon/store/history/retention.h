#pragma once

#include <cstdint>

#include "daemon/store/history/block_cache.h"
#include "daemon/store/history/database.h"
#include "daemon/store/history/history_limits.h"

namespace kheat {

// How much of a cap on history's size the write-ahead log may take before it is emptied.
std::uint64_t wal_bytes_within(std::uint64_t max_bytes);
// And how much the database may take.
std::uint64_t database_bytes_within(std::uint64_t max_bytes);

// Removes from history what is too old or too much, and tells the limits. The store's thread only.
// Throws sqlite::Failure.
class Retention {
 public:
  struct Fitted {
    std::uint64_t bytes = 0;  // of the database's pages that are in use
    std::uint64_t evictions = 0;
  };

  Retention(BlockCache& cache, Database& database, HistoryLimits& limits)
      : cache_(cache), database_(database), limits_(limits) {}

  void expire(Nanos keep);
  Fitted keep_within(std::uint64_t max_bytes);

 private:
  bool evict(std::uint64_t bytes);
  void remove_before(BlockKind kind, WallTime time, Bound bound);

  BlockCache& cache_;
  Database& database_;
  HistoryLimits& limits_;
  WallTime attachments_expired_until_{};
};

}  // namespace kheat
