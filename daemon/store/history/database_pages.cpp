#include "daemon/store/history/database_pages.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace kheat {
namespace {

constexpr std::size_t kLogHeaderSize = 32;
constexpr std::size_t kFrameHeaderSize = 24;
constexpr std::size_t kFirstFreeTrunkAt = 32;
constexpr std::size_t kLeafHeaderSize = 8;

std::uint64_t size_of_file(const UniqueFd& file) {
  struct stat status {};
  return file && ::fstat(file.get(), &status) == 0 ? status.st_size : 0;
}

std::string read_or_zeros(const UniqueFd& file, std::uint64_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  if (::pread(file.get(), bytes.data(), size, static_cast<off_t>(offset)) < 0) {
    bytes.assign(size, '\0');
  }
  return bytes;
}

std::uint32_t big_endian(std::string_view bytes) {
  std::uint32_t number = 0;
  for (const char byte : bytes) number = number << 8U | static_cast<std::uint8_t>(byte);
  return number;
}

}  // namespace

DatabasePages::DatabasePages(const std::string& path)
    : file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)),
      log_(::open((path + "-wal").c_str(), O_RDONLY | O_CLOEXEC)),
      count_(static_cast<std::uint32_t>((size_of_file(file_) + kPageSize - 1) / kPageSize)) {
  index_log();
  list_free_pages();
}

// A frame belongs to the log if it repeats the salt of the log's header. Others are left over from
// before the last checkpoint. The last frame of a transaction states the size of the database.
void DatabasePages::index_log() {
  const std::uint64_t size = size_of_file(log_);
  const std::uint64_t most_pages = count_ + size / kPageSize;
  const std::string salt = read_or_zeros(log_, 16, 8);
  std::unordered_map<std::uint32_t, std::uint64_t> uncommitted;
  for (std::uint64_t at = kLogHeaderSize; at + kFrameHeaderSize + kPageSize <= size;
       at += kFrameHeaderSize + kPageSize) {
    const std::string frame = read_or_zeros(log_, at, kFrameHeaderSize);
    const std::uint32_t number = page_number_at(frame, 0);
    if (frame.substr(8, 8) != salt || number > most_pages) continue;
    uncommitted[number] = at + kFrameHeaderSize;
    if (page_number_at(frame, 4) == 0) continue;
    for (const auto& [page, offset] : uncommitted) {
      in_log_[page] = offset;
      count_ = std::max(count_, page);
    }
    uncommitted.clear();
  }
}

// A trunk page holds the number of the next, a count, and that many numbers of free pages.
void DatabasePages::list_free_pages() {
  for (std::uint32_t trunk = page_number_at(read(1), kFirstFreeTrunkAt); in_use(trunk);) {
    const std::string page = read(trunk);
    const std::uint32_t leaves = page_number_at(page, 4);
    if (leaves > kPageSize / 4 - 2) return;
    free_.insert(trunk);
    for (std::size_t i = 0; i < leaves; ++i) free_.insert(page_number_at(page, 8 + 4 * i));
    trunk = page_number_at(page, 0);
  }
}

std::string DatabasePages::read(std::uint32_t number) const {
  if (const auto logged = in_log_.find(number); logged != in_log_.end()) {
    return read_or_zeros(log_, logged->second, kPageSize);
  }
  return read_or_zeros(file_, std::uint64_t{number - 1} * kPageSize, kPageSize);
}

std::uint32_t page_number_at(std::string_view page, std::size_t offset) {
  return big_endian(page.substr(offset, 4));
}

bool is_table_leaf(std::string_view page) { return page[0] == 0x0d; }

bool holds_only_keys(std::string_view page) {
  return page[0] == 0x02 || page[0] == 0x05 || page[0] == 0x0a;
}

// Rows fill a page from its end. The holes among them form a list, in rising order.
void blank_unused_parts(std::string& leaf) {
  const auto two_bytes = [&](std::size_t at) -> std::size_t {
    return big_endian(std::string_view(leaf).substr(at, 2));
  };
  const std::size_t first_row = two_bytes(5);
  if (first_row < kLeafHeaderSize || first_row > leaf.size()) return;
  std::fill_n(&leaf[kLeafHeaderSize], first_row - kLeafHeaderSize, '\0');
  for (std::size_t hole = two_bytes(1); hole >= first_row && hole + 4 <= leaf.size();) {
    const std::size_t next = two_bytes(hole);
    const std::size_t size = two_bytes(hole + 2);
    if (size < 4 || hole + size > leaf.size() || (next != 0 && next < hole + size)) return;
    std::fill_n(&leaf[hole], size, '\0');
    hole = next;
  }
}

}  // namespace kheat
