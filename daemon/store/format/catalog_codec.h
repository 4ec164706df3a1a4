#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "daemon/model/window.h"
#include "daemon/store/format/columns.h"

namespace kheat {

// From the ids of a catalog to those that its entries have in a block.
struct StoredIds {
  std::vector<std::uint32_t> images, functions, frames, stacks, threads, labels, works;
  std::size_t stack_count = 0;
  std::vector<BlobId> blobs;  // those that the stored functions mention
};

// Writes the part of `catalog` that the windows use, in the order that compresses best. Linear but
// for sorting frames and threads. Throws BlockTooLarge.
StoredIds write_catalog(const Catalog& catalog, std::span<const Window> windows,
                        std::span<ColumnWriter> columns);

// A kind that only a later release knows is ImageKind::unknown.
ImageKind read_image_kind(ColumnReader& in);

// Replaces all that `catalog` holds, and uses its memory again. Throws DamagedBlock.
void read_catalog(std::span<ColumnReader> columns, Catalog& catalog);

}  // namespace kheat
