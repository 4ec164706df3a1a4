#include "daemon/helper/files/file_access.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/helper/files/open_files.h"

namespace kheat::code {
namespace {

// The numbers on one line of a process's status, such as "Groups:".
std::vector<std::uint32_t> status_numbers(std::uint32_t pid, std::string_view key) {
  std::vector<std::uint32_t> numbers;
  for_each_line(fmt::format("/proc/{}/status", pid), [&](std::string_view line) {
    if (!line.starts_with(key)) return;
    for (const std::string_view word : split_words(line)) {
      if (const auto number = parse_integer<std::uint32_t>(word)) numbers.push_back(*number);
    }
  });
  return numbers;
}

std::string descriptor_link(int fd) { return fmt::format("/proc/self/fd/{}", fd); }

std::string path_of_descriptor(int fd) {
  std::array<char, PATH_MAX> path{};
  const ssize_t size = ::readlink(descriptor_link(fd).c_str(), path.data(), path.size());
  return {path.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

bool is_same_file(int a, int b) {
  struct stat first {};
  struct stat second {};
  return ::fstat(a, &first) == 0 && ::fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

UniqueFd refused() {
  errno = EACCES;
  return {};
}

}  // namespace

FileAccess::FileAccess(const Caller& caller)
    : uid_(caller.uid), unchecked_(caller.uid == 0 || caller.uid == ::geteuid()) {
  if (may_inspect(caller.pid)) groups_ = status_numbers(caller.pid, "Groups:");
  groups_.push_back(caller.gid);
}

// The /proc links of a process that has gained privilege belong to root.
bool FileAccess::may_inspect(std::uint32_t pid) const {
  struct stat status {};
  return unchecked_ || (::lstat(fmt::format("/proc/{}/root", pid).c_str(), &status) == 0 &&
                        status.st_uid == uid_);
}

bool FileAccess::permits(int path_fd, unsigned others_bit) const {
  struct stat status {};
  if (::fstat(path_fd, &status) != 0) return false;
  if (status.st_uid == uid_) return (status.st_mode & others_bit << 6U) != 0;
  if (::getxattr(descriptor_link(path_fd).c_str(), "system.posix_acl_access", nullptr, 0) > 0) {
    return false;
  }
  const bool in_group = std::find(groups_.begin(), groups_.end(), status.st_gid) != groups_.end();
  return (status.st_mode & (in_group ? others_bit << 3U : others_bit)) != 0;
}

// Whether the caller may enter every folder on the file's real path, which has no links in it.
bool FileAccess::can_reach(int root, int path_fd) const {
  const std::string path = path_of_descriptor(path_fd);
  UniqueFd at(::openat(root, ".", O_PATH | O_CLOEXEC));
  for (const std::string_view name : split(path, '/')) {
    if (name.empty()) continue;
    if (!permits(at.get(), S_IXOTH)) return false;
    at.reset(::openat(at.get(), std::string(name).c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  }
  return is_same_file(at.get(), path_fd);
}

UniqueFd FileAccess::open(int root, const std::string& path) const {
  const UniqueFd found = user::path_in_root(root, path);
  if (!found) return {};
  return unchecked_ || can_reach(root, found.get()) ? open(found.get()) : refused();
}

UniqueFd FileAccess::open(int path_fd) const {
  if (path_fd < 0) return {};
  return unchecked_ || permits(path_fd, S_IROTH) ? user::open_for_reading(path_fd) : refused();
}

}  // namespace kheat::code
