#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/unique_fd.h"
#include "daemon/store/rollup/packing.h"

namespace kheat {

// What a daemon that did not stop cleanly left in its write-ahead log.
struct Leftovers {
  bool found = false;
  std::vector<PackedBlockPtr> blocks;
  std::vector<TimeRange> holes;  // where one is damaged
  std::string write_failure;     // why, if it was told to stop and could not write
};

// Keeps the newest blocks safe from a crash until the database has them. This is history.journal,
// not SQLite's own WAL. The file is a recording without an end, so a block costs one write. It
// throws nothing: while it fails, blocks go straight to the database, which reports what is wrong
// with the disk. The store's thread only.
class WriteAheadLog {
 public:
  WriteAheadLog(std::string folder, std::string path)
      : folder_(std::move(folder)), path_(std::move(path)) {}

  Leftovers read() const;

  // Empties the file, or creates it. Nothing is appended before that, or after a failure.
  void restart();
  // False if the blocks may not be in the file. Blocks of nothing but idle time are not synced, so
  // they survive a kill but not a power cut. All others survive both.
  bool append(std::span<const PackedBlockPtr> blocks);
  // Waits until the disk has the file as it is now.
  bool sync();
  void remove();

  std::uint64_t size() const { return size_; }

 private:
  bool write(std::string_view bytes);

  std::string folder_;
  std::string path_;
  UniqueFd file_;
  std::uint64_t size_ = 0;
  bool name_is_synced_ = false;
};

}  // namespace kheat
