#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/error.h"
#include "common/time.h"
#include "common/unique_fd.h"

namespace kheat {

class DirectoryInUse : public Error {
 public:
  using Error::Error;
};

// The folder that history lives in, and the lock that keeps a second daemon out of it. The lock is
// on the folder itself, so it works on a read-only disk and ends with the process. One thread.
class StateDirectory {
 public:
  explicit StateDirectory(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  std::string database_path() const { return path_ + "/history.db"; }
  std::string limits_path() const { return path_ + "/history.limits"; }
  std::string wal_path() const { return path_ + "/history.journal"; }

  // Creates and locks the folder, again if it was replaced. Throws DirectoryInUse or Error.
  void claim();

  // Makes an empty database file that only its owner can read, if there is none. Throws Error if
  // the database or the folder cannot be written.
  void prepare_for_writing() const;

  // Renames the database and SQLite's WAL to a name that is not taken, and returns that. Throws
  // Error.
  std::string set_database_aside(WallTime now) const;
  // Their paths, oldest first.
  std::vector<std::string> databases_set_aside() const;

  // The text of HistoryLimits; empty if there is none. Saving replaces it whole, or returns false.
  std::string saved_limits() const;
  bool save_limits(std::string_view text) const;

  // A few words for the next run; empty if there are none. They are kept as the target of a
  // symbolic link, which takes no block, so even a full disk can hold them. Failures are ignored.
  std::string marker(const char* name) const;
  void set_marker(const char* name, const std::string& text) const;
  void clear_marker(const char* name) const;

  // How far the disk's free space is below a reserve of 5%, or of 1 GB if that is less.
  std::uint64_t shortfall() const;

 private:
  std::string path_;
  UniqueFd lock_;
};

}  // namespace kheat
