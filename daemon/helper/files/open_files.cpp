#include "daemon/helper/files/open_files.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/auxv.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "common/error.h"
#include "daemon/base/mapped_bytes.h"

namespace kheat::user {
namespace {

constexpr long kBcachefsMagic = 0xca451a4e;

long file_system_of(int path_fd) {
  struct statfs status {};
  return ::fstatfs(path_fd, &status) == 0 ? status.f_type : 0;
}

// The file that the process has mapped there now, if it is still the same.
UniqueFd through_mapping(const FindFile& request) {
  const std::string link =
      fmt::format("/proc/{}/map_files/{:x}-{:x}", request.pid, request.start, request.end);
  for (const std::string& path : {link, fmt::format("/proc/{}/exe", request.pid)}) {
    UniqueFd file(::open(path.c_str(), O_PATH | O_CLOEXEC));
    const auto status = regular_file_status(file.get());
    if (!status) continue;
    if (is_mapped_file(file.get(), *status, request.file)) return file;
    // A file that an overlay has copied up keeps the lower file's inode number, in stat alone.
    if (path == link && link_target(link) == request.file.path &&
        file_system_of(file.get()) == OVERLAYFS_SUPER_MAGIC) {
      return file;
    }
  }
  return {};
}

// Every 64-bit process has the same vDSO as this one.
UniqueFd copy_of_vdso() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel hands over its address as a number.
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(::getauxval(AT_SYSINFO_EHDR));
  if (header == nullptr) throw Error("the kernel gives the daemon no vDSO");
  UniqueFd copy = memory_file();
  write_all(copy.get(), {reinterpret_cast<const char*>(header),
                         header->e_shoff + std::size_t{header->e_shnum} * header->e_shentsize});
  return copy;
}

}  // namespace

// On some file systems stat gives another device than the mapping does: a subvolume's, or the
// overlay's instead of its layer's, with the layer's number in the inode's high bits.
bool is_mapped_file(int path_fd, const struct statx& status, const FileId& file) {
  if (static_cast<std::uint32_t>(status.stx_ino) != static_cast<std::uint32_t>(file.inode)) {
    return false;
  }
  if (status.stx_dev_major == file.device_major && status.stx_dev_minor == file.device_minor) {
    return status.stx_ino == file.inode;
  }
  const long type = file_system_of(path_fd);
  return type == OVERLAYFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC || type == kBcachefsMagic;
}

std::string link_target(const std::string& link) {
  std::array<char, PATH_MAX> target{};
  const ssize_t size = ::readlink(link.c_str(), target.data(), target.size());
  return {target.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

UniqueFd root_of(std::uint32_t pid) {
  const std::string path = pid == 0 ? "/" : fmt::format("/proc/{}/root", pid);
  return UniqueFd(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
}

UniqueFd path_in_root(int root, const std::string& path, bool follow_last_link) {
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  if (!follow_last_link) how.flags |= O_NOFOLLOW;
  const auto attempt = [&] { return ::syscall(SYS_openat2, root, path.c_str(), &how, sizeof how); };
  long fd = attempt();
  if (fd < 0 && errno == EAGAIN) fd = attempt();  // it raced with a rename somewhere
  return UniqueFd(static_cast<int>(fd));
}

std::optional<struct statx> regular_file_status(int path_fd) {
  struct statx status {};
  if (::statx(path_fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_BTIME,
              &status) != 0 ||
      !S_ISREG(status.stx_mode)) {
    return std::nullopt;
  }
  return status;
}

WallTime time_of(const statx_timestamp& time) {
  constexpr std::int64_t kYear2200 = 7'258'118'400;
  return WallTime(std::clamp<std::int64_t>(time.tv_sec, 0, kYear2200) * kSecond +
                  Nanos(time.tv_nsec));
}

FileStamp stamp_of(const struct statx& status) {
  return {makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino, status.stx_size,
          time_of(status.stx_mtime), time_of(status.stx_ctime)};
}

UniqueFd open_for_reading(int path_fd) {
  if (!regular_file_status(path_fd)) return {};
  const std::string again = fmt::format("/proc/self/fd/{}", path_fd);
  return UniqueFd(::open(again.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
}

FileFound find_file(const FindFile& request, Descriptors& descriptors) {
  FileFound found{.time = mono_now()};
  const auto give = [&](UniqueFd file, UniqueFd root) {
    descriptors.push_back(std::move(file));
    descriptors.push_back(root ? std::move(root) : root_of(0));
    const auto status = regular_file_status(descriptors[0].get());
    if (!status) throw Error("it is not a regular file");
    found.stamp = stamp_of(*status);
    found.changed = mono_time_of(found.stamp.changed);
    const long type = file_system_of(descriptors[0].get());
    found.has_true_inode = type != 0 && type != OVERLAYFS_SUPER_MAGIC && type != FUSE_SUPER_MAGIC;
  };
  if (request.file.path == kVdsoPath) {
    give(copy_of_vdso(), {});
    return {.stamp = {.size = found.stamp.size},
            .time = found.time,
            .still_mapped = true,
            .has_true_inode = true};
  }
  if (UniqueFd file = through_mapping(request)) {
    found.still_mapped = true;
    give(std::move(file), root_of(request.pid));
    return found;
  }
  for (const std::uint32_t pid : {request.pid, request.parent_pid, 0U}) {
    UniqueFd root = root_of(pid);
    UniqueFd file = path_in_root(root.get(), request.file.path);
    const auto status = regular_file_status(file.get());
    if (!status || !is_mapped_file(file.get(), *status, request.file)) continue;
    give(std::move(file), std::move(root));
    return found;
  }
  throw Error("it is no longer mapped, and no longer at its path");
}

}  // namespace kheat::user
