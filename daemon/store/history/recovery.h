#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/model/health.h"
#include "daemon/store/history/block_cache.h"
#include "daemon/store/history/database.h"
#include "daemon/store/history/rescue.h"
#include "daemon/store/history/state_directory.h"

namespace kheat {

// Sets a damaged database aside, copies its sound blocks into the new one, and tells the operator
// for as long as the damaged file is there. A restart does not cut the copying short. The store's
// thread only, but for report().
class Recovery {
 public:
  Recovery(StateDirectory& directory, BlockCache& cache, Database& database)
      : directory_(directory), cache_(cache), database_(database) {}

  // Finds the files that an earlier run set aside, and restarts a recovery that it left unfinished.
  void resume();
  // The database must be closed. Throws Error.
  void set_aside(const std::string& cause);

  bool under_way() const { return rescue_.has_value(); }
  // Copies about that many bytes. False if there was nothing to do. Throws sqlite::Failure.
  bool copy_some(std::size_t bytes);

  void forget_deleted_files();
  // Adds a problem for each damaged file, and returns the newest one's path, if there is one.
  std::optional<std::string> report(Health& health) const;

 private:
  struct DamagedFile {
    std::string path;
    std::string outcome;  // a sentence; empty for what an earlier run dealt with
  };

  void begin(const std::string& path);
  void finish();
  void set_outcome(const std::string& path, std::string outcome);

  StateDirectory& directory_;
  BlockCache& cache_;
  Database& database_;

  std::optional<Rescue> rescue_;
  std::string source_;
  std::vector<PackedBlockPtr> found_;  // and not yet written
  std::uint64_t copied_ = 0;
  std::optional<TimeRange> copied_span_;
  bool has_copied_ = false;

  mutable std::mutex mutex_;
  std::vector<DamagedFile> files_;  // changed only by the store's thread
};

}  // namespace kheat
