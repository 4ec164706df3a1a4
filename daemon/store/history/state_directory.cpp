#include "daemon/store/history/state_directory.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#include "daemon/base/files.h"

namespace kheat {
namespace {

// File systems keep a link this short in its inode.
constexpr std::size_t kLongestMarker = 59;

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
  // SQLite's WAL goes first: left behind, it would be applied to the next database.
  if (std::rename((database + "-wal").c_str(), (aside + "-wal").c_str()) != 0 && errno != ENOENT) {
    fail_on_path("set aside", database + "-wal");
  }
  if (std::rename(database.c_str(), aside.c_str()) != 0) fail_on_path("set aside", database);
  return aside;
}

std::vector<std::string> StateDirectory::databases_set_aside() const {
  std::vector<std::string> paths;
  for (const std::string& name : list_directory(path_)) {
    if (name.starts_with("history.db.damaged-") && !name.ends_with("-wal") &&
        !name.ends_with("-shm")) {
      paths.push_back(path_ + "/" + name);
    }
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::string StateDirectory::saved_limits() const {
  return read_file(limits_path(), 1U << 16U).value_or("");
}

bool StateDirectory::save_limits(std::string_view text) const {
  const std::string part = limits_path() + ".part";
  const UniqueFd file(
      ::open(part.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (file && ::write(file.get(), text.data(), text.size()) == std::ssize(text) &&
      std::rename(part.c_str(), limits_path().c_str()) == 0) {
    return true;
  }
  ::unlink(part.c_str());
  return false;
}

std::string StateDirectory::marker(const char* name) const {
  std::array<char, kLongestMarker> text{};
  const ssize_t size = ::readlinkat(lock_.get(), name, text.data(), text.size());
  return {text.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

void StateDirectory::set_marker(const char* name, const std::string& text) const {
  clear_marker(name);
  if (::symlinkat(text.substr(0, kLongestMarker).c_str(), lock_.get(), name) == 0) {
    ::fsync(lock_.get());
  }
}

void StateDirectory::clear_marker(const char* name) const { ::unlinkat(lock_.get(), name, 0); }

std::uint64_t StateDirectory::shortfall() const {
  struct statvfs disk {};
  if (::fstatvfs(lock_.get(), &disk) != 0) return 0;
  const auto reserve = std::min<std::uint64_t>(disk.f_blocks * disk.f_frsize / 20, 1'000'000'000);
  return reserve - std::min<std::uint64_t>(reserve, disk.f_bavail * disk.f_frsize);
}

}  // namespace kheat
