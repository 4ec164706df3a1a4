#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "daemon/model/window.h"
#include "daemon/store/format/block.h"
#include "daemon/store/format/catalog_pool.h"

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

// The same, one window at a time, so that each is still in the CPU's cache when it is used. It
// stops when `visit` returns false. It may throw DamagedBlock after some windows.
void decode_each_window(const OpenBlock& block, const WantedWindows& wanted, CatalogPool& catalogs,
                        const std::function<bool(Window)>& visit);

}  // namespace kheat
