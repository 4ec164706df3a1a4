#include "daemon/helper/files/index_cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <tuple>

#include "common/error.h"
#include "daemon/base/files.h"
#include "daemon/base/mapped_bytes.h"
#include "daemon/helper/protocol/file_index.h"

namespace kheat::user {
namespace {

// Smaller indexes are built as quickly as they are found. This also bounds the number of files.
constexpr off_t kSmallestCachedIndex = 32U << 10U;

}  // namespace

std::string IndexCache::path_of(const ContentKey& key) const {
  return fmt::format("{}/{}-{}-{:016x}.index", folder_, key.owner, key.debug_owner, key.digest);
}

UniqueFd IndexCache::find(const ContentKey& key) const {
  if (folder_.empty()) return {};
  UniqueFd file(::open(path_of(key).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW));
  if (!file) return {};
  try {
    const MappedBytes mapped(file.get());
    if (!FileIndex(mapped.bytes()).checksum_matches()) return {};
  } catch (const Error&) {
    return {};
  }
  ::futimens(file.get(), nullptr);
  return file;
}

IndexCache::Stored IndexCache::store(const ContentKey& key, UniqueFd index) const {
  const off_t size = ::lseek(index.get(), 0, SEEK_END);
  const auto bytes = static_cast<std::uint64_t>(size);
  if (folder_.empty() || size < kSmallestCachedIndex || bytes > most_bytes_) {
    return {std::move(index)};
  }
  if (::mkdir(folder_.c_str(), 0700) != 0 && errno != EEXIST) {
    return {std::move(index), false, errno};
  }
  const std::uint64_t held = make_room(bytes);
  // History shares the disk and cannot be made again, so the cache leaves as much free as it takes.
  struct statvfs disk {};
  if (::statvfs(folder_.c_str(), &disk) == 0 && disk.f_bavail * disk.f_frsize < held + bytes) {
    return {std::move(index), false, ENOSPC};
  }
  const std::string partial = fmt::format("{}/{}.partial", folder_, ::getpid());
  ::unlink(partial.c_str());  // left by a job that was killed, and had this pid
  UniqueFd file(::open(partial.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return {std::move(index), false, errno};
  errno = ENOSPC;  // a short copy sets none
  off_t copied = 0;
  if (::sendfile(file.get(), index.get(), &copied, bytes) == size &&
      std::rename(partial.c_str(), path_of(key).c_str()) == 0) {
    return {std::move(file), true};
  }
  const int error = errno;
  ::unlink(partial.c_str());
  // Another job may have removed the file to make room.
  return {std::move(index), false, error == ENOENT ? 0 : error};
}

std::uint64_t IndexCache::make_room(std::uint64_t bytes) const {
  std::vector<std::tuple<time_t, long, std::uint64_t, std::string>> files;
  for (const std::string& name : list_directory(folder_)) {
    std::string path = fmt::format("{}/{}", folder_, name);
    struct stat status {};
    const bool is_ours = name.ends_with(".index") || name.ends_with(".partial");
    if (!is_ours || ::lstat(path.c_str(), &status) != 0) continue;
    bytes += static_cast<std::uint64_t>(status.st_size);
    files.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size,
                       std::move(path));
  }
  std::sort(files.begin(), files.end());
  for (auto file = files.begin(); file != files.end() && bytes > most_bytes_; ++file) {
    ::unlink(std::get<3>(*file).c_str());
    bytes -= std::get<2>(*file);
  }
  return bytes;
}

}  // namespace kheat::user
