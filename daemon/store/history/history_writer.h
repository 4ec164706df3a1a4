#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/model/health.h"
#include "daemon/store/history/block_cache.h"
#include "daemon/store/history/database.h"
#include "daemon/store/history/history_limits.h"
#include "daemon/store/history/recovery.h"
#include "daemon/store/history/retention.h"
#include "daemon/store/history/state_directory.h"
#include "daemon/store/history/write_ahead_log.h"
#include "daemon/store/store.h"

namespace kheat {

// Moves the block cache's blocks to the disk, and keeps history within its limits.
//
// A crash should lose only seconds, but blocks of a few seconds each repeat their names, and a
// database commit for each would be costly. So each block is appended to the write-ahead log at
// once. Once a minute the short blocks are merged and written to the database, the log is emptied,
// roll-ups are made, and what is too old or too much is removed. A round does at most one roll-up
// or one step of recovery, so new blocks do not wait long.
//
// If the disk fails, blocks wait in the cache and every round tries again. A damaged database is
// set aside, and its intact blocks are copied into a new one (see recovery.h).
//
// The live store owns it, and nothing else writes to the log or the database. Only the store's
// thread may call it, except for reconfigure() and the const methods. Most rounds cost one write to
// the log, and at most one fdatasync.
class HistoryWriter {
 public:
  // Throws DirectoryInUse. Any other failure is shown by report(), and tried again by each round.
  HistoryWriter(const StoreOptions& options, WallTime clock, BlockCache& cache, Database& database);

  // Puts new blocks on the disk, and does one piece of the minute's work if that is due or
  // `thorough` is set. Returns true if more work is waiting.
  bool round(bool thorough);
  // For shutdown: writes what is pending and does no other work. It logs what it cannot write as
  // lost.
  void last_round();
  // Writes what is pending, and redates what is on the disk. False if that fails.
  bool redate(const Redating& redating);

  void reconfigure(const StoreOptions& options);
  void report(Health& health) const;
  const HistoryLimits& limits() const { return limits_; }

 private:
  // What other threads set or read.
  struct Shared {
    bool reconfigured = false;
    std::optional<Error> trouble;
    std::uint64_t disk_bytes = 0;
    std::uint64_t failures = 0;
    std::uint64_t evictions = 0;
  };

  template <typename Work>
  bool attempt(Work work);
  void connect();
  void open(bool writable);
  void note_trouble(const Error& error);

  void merge_short_blocks();
  void write_pending(WallTime now);
  bool roll_up_one(Nanos keep);
  void roll_up(const Tier& tier, const std::vector<IndexEntry>& children);

  Holdings holdings() const;
  void start_limits();
  void save_limits();
  void keep_within(std::uint64_t max_bytes);
  void relieve_filling_disk();

  BlockCache& cache_;
  Database& database_;
  StateDirectory directory_;
  WriteAheadLog wal_;
  HistoryLimits limits_;
  Retention retention_;
  Recovery recovery_;
  const WallTime opened_at_;
  bool writable_ = false;
  bool read_wal_ = false;
  bool merges_ = true;  // false for a very short `keep`, which skips the write-ahead log too
  bool more_ = false;
  bool told_of_filling_ = false;
  WallTime written_until_{};
  Nanos grace_counted_{};  // of BlockCache::packed_for()
  std::string saved_limits_;
  std::array<WallTime, kTiers.size()> rolled_until_{};

  mutable std::mutex mutex_;
  Shared shared_;
};

}  // namespace kheat
