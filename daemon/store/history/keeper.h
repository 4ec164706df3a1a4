#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/model/health.h"
#include "daemon/store/history/database.h"
#include "daemon/store/history/journal.h"
#include "daemon/store/history/ledger.h"
#include "daemon/store/history/retention.h"
#include "daemon/store/history/state_directory.h"
#include "daemon/store/store.h"

namespace kheat {

// Keeps history on disk. Each of the ledger's blocks goes to the journal at once. Once a minute
// they are merged, written to the database and rolled up, and what is too old or too much is
// removed. It gets over a disk or a database that fails, and is the only writer of either. The
// store's thread only, but for reconfigure and report.
class Keeper {
 public:
  // Throws DirectoryInUse. Any other failure is shown by report(), and tried again by each round.
  Keeper(const StoreOptions& options, Ledger& ledger, Database& database);

  // Makes what is pending safe, and does one piece of the minute's work, if that is due or with
  // `thorough`. True if there is more.
  bool round(bool thorough);
  // Only writes.
  void last_round();

  void reconfigure(const StoreOptions& options);
  void report(Health& health) const;

 private:
  // What other threads set or read.
  struct Shared {
    Nanos keep = 0;
    std::uint64_t max_bytes = 0;
    bool reconfigured = false;
    std::optional<Error> trouble;
    std::string set_aside;
    std::uint64_t disk_bytes = 0;
    std::uint64_t failures = 0;
    std::uint64_t evictions = 0;
  };

  template <typename Work>
  bool attempt(Work work);
  void connect();
  void open(bool writable);
  void set_aside(const std::string& cause);
  void note_trouble(const Error& error);

  void merge_short_blocks();
  void write_pending(WallTime now);
  bool rescue_some();
  bool roll_up_one(Nanos keep);
  void roll_up(const Tier& tier, const std::vector<IndexEntry>& children);

  Ledger& ledger_;
  Database& database_;
  StateDirectory directory_;
  Journal journal_;
  Retention retention_;
  bool writable_ = false;
  bool read_journal_ = false;
  bool merges_ = true;  // false for a very short history, which does without the journal too
  bool more_ = false;
  WallTime written_until_ = 0;
  std::optional<Rescue> rescue_;
  std::array<WallTime, kTiers.size()> rolled_until_{};

  mutable std::mutex mutex_;
  Shared shared_;
};

}  // namespace kheat
