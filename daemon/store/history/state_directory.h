#pragma once

#include <string>
#include <utility>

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
  std::string journal_path() const { return path_ + "/history.journal"; }

  // Creates and locks the folder, again if it was replaced. Throws DirectoryInUse or Error.
  void claim();

  // Makes an empty database file that only its owner can read, if there is none. Throws Error if
  // the database or the folder cannot be written.
  void prepare_for_writing() const;

  // Renames the database and its log to a name that is not taken, and returns that. Throws Error.
  std::string set_database_aside(WallTime now) const;

 private:
  std::string path_;
  UniqueFd lock_;
};

}  // namespace kheat
