#pragma once

#include <span>
#include <string>
#include <vector>

#include "daemon/model/window.h"
#include "daemon/store/format/block.h"

namespace kheat {

struct EncodedWindows {
  std::string block;
  std::vector<BlobId> blobs;  // those that it mentions
};

// Makes a block of one or more windows, in order, whose ids refer to `catalog`. Their rows, tallies
// and tables are stored exactly, except for the order of rows.
EncodedWindows encode_windows(BlockKind tier, const Catalog& catalog,
                              std::span<const Window> windows);

struct WantedWindows {
  TimeRange range{WallTime{}, WallTime::max()};  // see belongs_to()
  bool with_rows = true;                         // false: only their tallies and tables
};

// The windows share one catalog. Throws DamagedBlock.
std::vector<Window> decode_windows(const OpenBlock& block, const WantedWindows& wanted = {});

}  // namespace kheat
