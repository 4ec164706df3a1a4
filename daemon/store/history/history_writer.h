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

// Keeps history on disk. Each of the ledger's blocks goes to the journal at once. Once a minute
// they are merged, written to the database and rolled up, and what is too old or too much is
// removed. It gets over a disk or a database that fails, and is the only writer of either. The
// store's thread only, but for reconfigure and the const methods.
class HistoryWriter {
 public:
  // Throws DirectoryInUse. Any other failure is shown by report(), and tried again by each round.
  HistoryWriter(const StoreOptions& options, WallTime clock, BlockCache& cache, Database& database);

  // Makes what is pending safe, and does one piece of the minute's work, if that is due or with
  // `thorough`. True if there is more.
  bool round(bool thorough);
  // Only writes. What it cannot write, it logs as lost.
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
  bool merges_ = true;  // false for a very short history, which does without the journal too
  bool more_ = false;
  bool told_of_filling_ = false;
  WallTime written_until_{};
  Nanos grace_counted_{};  // of Ledger::packed_for()
  std::string saved_limits_;
  std::array<WallTime, kTiers.size()> rolled_until_{};

  mutable std::mutex mutex_;
  Shared shared_;
};

}  // namespace kheat
