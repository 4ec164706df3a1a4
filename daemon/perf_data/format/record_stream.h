#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/perf_data/format/layout.h"

struct ZSTD_DCtx_s;

namespace kheat::perf {

// A stretch of a file that holds records.
struct DataSection {
  int fd = -1;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
};

// Up to `size` bytes. Fewer only where the file ends. Throws Error.
std::size_t read_at(int fd, std::uint64_t offset, char* into, std::size_t size);

// The records of a section in the order in which they were written, with those inside compressed
// records in their place. It holds two buffers of 128 KiB, and zstd's window.
class RecordStream {
 public:
  explicit RecordStream(DataSection section);

  // False at the end. The record has no time, and its body lasts until the next call. Throws
  // Malformed.
  bool next(Record& record);

 private:
  // Bytes that are yet to be split into records.
  class Buffer {
   public:
    // False if it holds no whole record.
    bool take(Record& record);
    std::size_t size() const { return end_ - start_; }
    void drop(std::size_t bytes) { start_ += bytes; }
    // Moves the bytes to the front, and returns the room after them. Say how much of it was used
    // with grow().
    std::pair<char*, std::size_t> make_room();
    void grow(std::size_t bytes) { end_ += bytes; }

   private:
    std::vector<char> bytes_;
    std::size_t start_ = 0;
    std::size_t end_ = 0;
  };

  bool next_stored(Record& record);
  void skip_payload(const Record& record);
  void unpack_more();
  std::uint64_t position() const { return unread_.start - stored_.size(); }

  DataSection unread_;
  Buffer stored_, unpacked_;
  std::string_view packed_;  // in stored_
  bool unpacking_ = false;   // zstd may have more to give
  std::unique_ptr<ZSTD_DCtx_s, std::size_t (*)(ZSTD_DCtx_s*)> zstd_;
};

}  // namespace kheat::perf
