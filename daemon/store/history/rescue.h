#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/store/format/block.h"
#include "daemon/store/history/database_pages.h"
#include "daemon/store/rollup/packing.h"

namespace kheat {

// Finds the sound blocks in a damaged database by their magic, without changing it. It needs none
// of the pages that lead to a block, so damage costs only the blocks that have bytes in it.
//
// SQLite keeps the start of a long row in a leaf page, followed by the number of the first in a
// chain of overflow pages. The position of that number follows from the row's header, which may be
// lost, so every position is tried. The block's checksum shows which is right.
class Rescue {
 public:
  explicit Rescue(const std::string& path) : pages_(path) {}

  // About that many bytes of blocks, in no order. Empty once there are no more.
  std::vector<PackedBlockPtr> next(std::size_t bytes);

 private:
  void search(std::string_view page, std::vector<PackedBlockPtr>& blocks);
  bool is_found_already(std::string_view start) const;
  PackedBlockPtr block_at(std::string_view page, std::size_t offset) const;

  DatabasePages pages_;
  // Leaves are searched in a first pass, so that a block is met together with its summary.
  std::uint64_t step_ = 0;
  std::set<std::pair<BlockKind, std::uint64_t>> found_;
};

}  // namespace kheat
