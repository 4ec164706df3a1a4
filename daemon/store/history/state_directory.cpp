#include "daemon/store/history/state_directory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>

#include "daemon/base/files.h"

namespace kheat {
namespace {

[[noreturn]] void fail_on_path(std::string_view action, const std::string& path) {
  const int code = errno;
  throw Error(fmt::format("cannot {} {}", action, path), errno_text(code));
}

// Only the last folder is private. A failure before it shows when that one cannot be made.
void make_directories(const std::string& path) {
  const std::size_t last = path.find_last_not_of('/');
  for (std::size_t slash = path.find('/', 1); slash < last; slash = path.find('/', slash + 1)) {
    ::mkdir(path.substr(0, slash).c_str(), 0755);
  }
  if (::mkdir(path.c_str(), 0700) != 0 && !path_exists(path)) fail_on_path("create", path);
}

}  // namespace

void StateDirectory::claim() {
  struct stat held {};
  struct stat named {};
  if (lock_ && ::fstat(lock_.get(), &held) == 0 && ::stat(path_.c_str(), &named) == 0 &&
      held.st_dev == named.st_dev && held.st_ino == named.st_ino) {
    return;
  }
  if (!path_exists(path_)) make_directories(path_);
  UniqueFd folder(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder) fail_on_path("open", path_);
  if (::flock(folder.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) fail_on_path("lock", path_);
    throw DirectoryInUse("cannot keep history in " + path_,
                         "another kheatd is using that directory",
                         "stop the other one, or choose another --state-dir");
  }
  lock_ = std::move(folder);
}

void StateDirectory::prepare_for_writing() const {
  const std::string database = database_path();
  if (::faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) != 0) fail_on_path("write to", path_);
  const UniqueFd created(::open(database.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (created) return;
  if (errno != EEXIST || ::faccessat(AT_FDCWD, database.c_str(), W_OK, AT_EACCESS) != 0) {
    fail_on_path("write to", database);
  }
}

std::string StateDirectory::set_database_aside(WallTime now) const {
  std::string stamp = format_rfc3339(now).substr(0, 19);
  std::erase(stamp, ':');
  const std::string database = database_path();
  std::string aside = fmt::format("{}.damaged-{}", database, stamp);
  for (int copy = 2; path_exists(aside); ++copy) {
    aside = fmt::format("{}.damaged-{}.{}", database, stamp, copy);
  }
  // The log goes first: left behind, it would be applied to the next database.
  if (std::rename((database + "-wal").c_str(), (aside + "-wal").c_str()) != 0 && errno != ENOENT) {
    fail_on_path("set aside", database + "-wal");
  }
  if (std::rename(database.c_str(), aside.c_str()) != 0) fail_on_path("set aside", database);
  return aside;
}

}  // namespace kheat
