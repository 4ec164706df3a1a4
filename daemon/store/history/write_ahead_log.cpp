#include "daemon/store/history/write_ahead_log.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "daemon/base/files.h"
#include "daemon/store/recording/file_format.h"
#include "daemon/store/recording/recording_file.h"

namespace kheat {
namespace {

// The history writer empties the log long before it is this large.
constexpr std::size_t kMostLeftoverBytes = 64U << 20U;

bool is_all_idle(const PackedBlock& block) {
  const BlockHeader header = read_header(block.data);
  return holds_windows(header.kind) && header.entries == 0;
}

bool has_a_name(const UniqueFd& file) {
  struct stat status {};
  return file && ::fstat(file.get(), &status) == 0 && status.st_nlink > 0;
}

}  // namespace

Leftovers WriteAheadLog::read() const {
  Leftovers left{.found = path_exists(path_)};
  if (!left.found) return left;
  try {
    const RecordingFile file(path_, true);
    left.holes = file.holes();
    for (const RecordingFile::BlockPosition& position : file.blocks()) {
      const BlockKind kind = position.header.kind;
      if (position.offset > kMostLeftoverBytes || position.header.version > kFormatVersion) break;
      if (kind == BlockKind::seconds || kind == BlockKind::events || kind == BlockKind::blob) {
        left.blocks.push_back(std::make_shared<PackedBlock>(PackedBlock{file.bytes_of(position)}));
      }
    }
  } catch (const Error&) {
    // It is empty, or has no whole block. What it lacks shows as the gap before this run.
  }
  return left;
}

void WriteAheadLog::restart() {
  if (has_a_name(file_) && (size_ == 0 || ::ftruncate(file_.get(), 0) == 0)) {
    size_ = 0;
    return;
  }
  file_.reset(::open(path_.c_str(),
                     O_WRONLY | O_APPEND | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600));
  size_ = 0;
  name_is_synced_ = false;
}

bool WriteAheadLog::append(std::span<const PackedBlockPtr> blocks) {
  if (blocks.empty()) return true;
  std::string bytes = size_ == 0 ? recording_header() : std::string();
  bool idle = true;
  for (const PackedBlockPtr& block : blocks) {
    bytes += block->data;
    idle = idle && is_all_idle(*block);
  }
  if (has_a_name(file_) && write(bytes) && (idle || sync())) return true;
  file_.reset();
  return false;
}

bool WriteAheadLog::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    size_ += static_cast<std::size_t>(count);
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  return true;
}

bool WriteAheadLog::sync() {
  if (!std::exchange(name_is_synced_, true)) {
    const UniqueFd folder(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder) ::fsync(folder.get());
  }
  return ::fdatasync(file_.get()) == 0;
}

void WriteAheadLog::remove() {
  file_.reset();
  ::unlink(path_.c_str());
}

}  // namespace kheat
