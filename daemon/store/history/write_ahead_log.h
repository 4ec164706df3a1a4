#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/unique_fd.h"
#include "daemon/store/rollup/packing.h"

namespace kheat {

// What a daemon that did not stop cleanly left in its journal.
struct Leftovers {
  bool found = false;
  std::vector<PackedBlockPtr> blocks;
  std::vector<TimeRange> holes;  // where one is damaged
  std::string write_failure;     // why, if it was told to stop and could not write
};

// Keeps the newest blocks safe from a crash until the database has them. The file is a recording
// without an end, so a block costs one write. It throws nothing: while it fails, blocks go straight
// to the database, which reports what is wrong with the disk. The store's thread only.
class WriteAheadLog {
 public:
  WriteAheadLog(std::string folder, std::string path)
      : folder_(std::move(folder)), path_(std::move(path)) {}

  Leftovers read() const;

  // Empties the file, or creates it. Nothing is appended before that, or after a failure.
  void restart();
  // False if the blocks may not be in the file. Those that hold nothing but idle time outlast a
  // kill, and the others a power cut too.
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
