#include "daemon/store/recording/recording_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <boost/endian/conversion.hpp>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "daemon/store/recording/file_format.h"
#include "daemon/store/rollup/tiers.h"

namespace kheat {
namespace {

constexpr const char* kSalvageFix = "add --salvage to read the blocks that are whole";
constexpr const char* kRecordFix = "kheat record -o FILE makes one";

std::string what_it_is(std::string_view start) {
  if (start.empty()) return "it is empty";
  if (start.starts_with("PERFILE")) return "it is a file of perf, not a kheat recording";
  if (start.starts_with("SQLite")) return "it is a database, not a kheat recording";
  return "it is not a kheat recording";
}

}  // namespace

RecordingFile::RecordingFile(std::string path, bool salvage, UniqueFd file)
    : path_(std::move(path)),
      salvage_(salvage),
      file_(file ? std::move(file)
                 : UniqueFd(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY))) {
  struct stat status {};
  if (!file_ || ::fstat(file_.get(), &status) != 0) {
    const int code = errno;
    throw Error("cannot read " + path_, errno_text(code));
  }
  if (!S_ISREG(status.st_mode)) {
    throw Error("cannot read " + path_,
                S_ISDIR(status.st_mode) ? "it is a directory" : "it is not a regular file",
                "give the name of a file that holds a recording");
  }
  size_ = static_cast<std::uint64_t>(status.st_size);

  const std::optional<std::string> foreign = check_file_header();
  if (!foreign || salvage_) {
    damage_ = foreign;
    list_blocks();
  }
  if (foreign && blocks_.empty()) throw Error("cannot read " + path_, *foreign, kRecordFix);
  if (blocks_.empty()) throw Error("cannot salvage " + path_, "it has no whole block");
}

std::string RecordingFile::read_at(std::uint64_t offset, std::size_t size) const {
  std::string bytes(std::min<std::uint64_t>(size, size_ - std::min(offset, size_)), '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        ::pread(file_.get(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (const int code = errno; count < 0 && code != EINTR) {
      throw Error("cannot read " + path_, errno_text(code));
    }
    if (count == 0) bytes.resize(done);
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  return bytes;
}

// Returns why the file is not a recording, or nothing if it is one.
std::optional<std::string> RecordingFile::check_file_header() const {
  const std::string start = read_at(0, kRecordingHeaderSize);
  const std::string_view magic = std::string_view(start).substr(0, kRecordingMagic.size());
  if (magic.empty() || !kRecordingMagic.starts_with(magic)) return what_it_is(start);
  if (start.size() < kRecordingHeaderSize) return "it is cut short, before its first block";
  const std::uint32_t version = boost::endian::load_little_u32(
      reinterpret_cast<const unsigned char*>(&start[kRecordingMagic.size()]));
  if (version > kFormatVersion) {
    throw Error("cannot read " + path_, "a newer kheat made it, " + in_newer_version(version),
                "upgrade kheat");
  }
  if (version == 0) return "its header is corrupt";
  return std::nullopt;
}

BlockHeader RecordingFile::check_block(std::uint64_t offset) {
  if (size_ - offset < kBlockHeaderSize) throw DamagedBlock("");
  const BlockHeader header = read_header(read_at(offset, kBlockHeaderSize));
  if (size_ - offset < header.block_size()) throw DamagedBlock("");
  bytes_checked_ += header.block_size();
  return verify_block(read_at(offset, header.block_size()));
}

void RecordingFile::list_blocks() {
  std::optional<WallTime> reached;
  bool skipped = false;
  // False headers that each claim most of the file must not make salvaging take for ever.
  for (std::uint64_t offset = kRecordingHeaderSize;
       offset < size_ && bytes_checked_ <= 8 * size_;) {
    try {
      const BlockHeader header = check_block(offset);
      if (header.kind == BlockKind::end) {
        if (header.entries != blocks_.size()) complain("it is corrupt: a block is missing");
        if (offset + header.block_size() == size_ || is_unfinished_append(offset, header)) return;
        complain("it is corrupt: something follows its end");
      } else if (holds_windows(header.kind)) {
        if (header.span.from < reached.value_or(WallTime{})) {
          throw DamagedBlock("a block is out of order");
        }
        if (std::exchange(skipped, false) && reached && header.span.from > *reached) {
          holes_.push_back({*reached, header.span.from});
        }
        reached = header.span.to;
      }
      if (blocks_.size() == kMostRecordingBlocks) {
        throw Error("cannot read " + path_,
                    fmt::format("it has more than the limit of {} blocks", kMostRecordingBlocks));
      }
      blocks_.push_back({offset, header});
      offset += header.block_size();
    } catch (const DamagedBlock& damage) {
      complain(damage.cause().empty()
                   ? fmt::format("it is cut short, inside the block at byte {}", offset)
                   : fmt::format("the block at byte {} is corrupt: {}", offset, damage.cause()));
      skipped = true;
      offset = next_magic(offset + 1);
    }
  }
  complain("it is cut short: its end is missing");
}

// A client adds to a file back to front: the new end, the blocks, and last the bytes over the old
// end. Killed before that, it leaves a whole recording and then the beginnings of a longer one.
bool RecordingFile::is_unfinished_append(std::uint64_t offset, const BlockHeader& end) const {
  const std::size_t size = end.block_size();
  if (size_ - offset < 2 * size ||
      read_at(offset + size, kRecordingMagic.size()) == kRecordingMagic) {
    return false;
  }
  try {
    const BlockHeader last = verify_block(read_at(size_ - size, size));
    return last.kind == BlockKind::end && last.entries > end.entries;
  } catch (const DamagedBlock&) {
    return false;
  }
}

void RecordingFile::complain(const std::string& cause) {
  if (!salvage_) throw Error("cannot read " + path_, cause, kSalvageFix);
  if (!damage_) damage_ = cause;
}

std::uint64_t RecordingFile::next_magic(std::uint64_t offset) const {
  constexpr std::size_t kStride = 4096;
  for (; offset < size_; offset += kStride) {
    const std::size_t found = read_at(offset, kStride + kBlockMagic.size()).find(kBlockMagic);
    if (found != std::string::npos) return offset + found;
  }
  return size_;
}

std::string RecordingFile::bytes_of(const BlockPosition& position) const {
  return read_at(position.offset, position.header.block_size());
}

Error RecordingFile::damage_error(const BlockPosition& position, const DamagedBlock& damage) const {
  return Error("cannot read " + path_,
               fmt::format("the block at byte {} is corrupt: {}", position.offset, damage.cause()),
               kSalvageFix);
}

}  // namespace kheat
