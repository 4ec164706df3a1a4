#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/unique_fd.h"
#include "daemon/store/format/block.h"

namespace kheat {

// One recording on disk, with the place of each of its blocks. Opening reads the file once, a
// block at a time, and checks every sum. Any thread may read afterwards.
class RecordingFile {
 public:
  struct BlockPosition {
    std::uint64_t offset = 0;
    BlockHeader header;
  };

  // Throws Error for a file that is cut, corrupt, foreign or newer. With `salvage` it takes the
  // whole blocks of a cut or corrupt one. It opens the path unless it is given the file.
  RecordingFile(std::string path, bool salvage, UniqueFd file = {});

  const std::string& path() const { return path_; }
  // In the order of the file. Those of windows are in order of time, and do not overlap.
  const std::vector<BlockPosition>& blocks() const { return blocks_; }
  // Where salvaging skipped something: from the end of one window to the start of the next.
  const std::vector<TimeRange>& holes() const { return holes_; }
  // The first thing that was wrong with a salvaged file.
  const std::optional<std::string>& damage() const { return damage_; }

  // Throws DamagedBlock if the file has changed.
  OpenBlock read(const BlockPosition& position) const { return open_block(bytes_of(position)); }
  std::string bytes_of(const BlockPosition& position) const;

  // The error for damage that shows only when a block is decoded.
  Error damage_error(const BlockPosition& position, const DamagedBlock& damage) const;

 private:
  std::string read_at(std::uint64_t offset, std::size_t size) const;
  std::optional<std::string> check_file_header() const;
  BlockHeader check_block(std::uint64_t offset);
  void list_blocks();
  bool is_unfinished_append(std::uint64_t offset, const BlockHeader& end) const;
  void complain(const std::string& cause);
  std::uint64_t next_magic(std::uint64_t offset) const;

  std::string path_;
  bool salvage_;
  UniqueFd file_;
  std::uint64_t size_ = 0;
  std::uint64_t bytes_checked_ = 0;
  std::vector<BlockPosition> blocks_;
  std::vector<TimeRange> holes_;
  std::optional<std::string> damage_;
};

}  // namespace kheat
