#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "daemon/model/health.h"
#include "daemon/store/history/database.h"
#include "daemon/store/history/ledger.h"
#include "daemon/store/history/state_directory.h"
#include "daemon/store/store.h"

namespace kheat {

// Keeps history on disk: writes the ledger's blocks, rolls them up, removes what is too old or too
// much, and gets over a disk or a database that fails. It is the only writer of the database.
// The store's thread only, but for reconfigure and report.
class Keeper {
 public:
  // Throws DirectoryInUse. Any other failure is shown by report(), and tried again by each round.
  Keeper(const StoreOptions& options, Ledger& ledger, Database& database);

  // Writes what is pending, and then does one piece of other work. True if there is more.
  bool round();
  // Only writes.
  void last_round();

  void reconfigure(const StoreOptions& options);
  void report(Health& health) const;

 private:
  // What other threads set or read.
  struct Shared {
    Nanos keep = 0;
    std::uint64_t max_bytes = 0;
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

  void write_pending();
  bool rescue_some();
  bool roll_up_one(Nanos keep);
  void expire(Nanos keep);
  void keep_within(std::uint64_t max_bytes);
  bool evict(std::uint64_t bytes);
  void remove_before(BlockKind kind, WallTime time);

  Ledger& ledger_;
  Database& database_;
  StateDirectory directory_;
  bool writable_ = false;
  std::optional<Rescue> rescue_;
  std::array<WallTime, kTiers.size()> rolled_until_{};
  WallTime attachments_expired_until_ = 0;

  mutable std::mutex mutex_;
  Shared shared_;
};

}  // namespace kheat
