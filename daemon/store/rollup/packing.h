#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/model/catalog_builder.h"
#include "daemon/model/window.h"
#include "daemon/store/rollup/tiers.h"

namespace kheat {

// A block, ready to be kept.
struct PackedBlock {
  std::string data;
  // The summary: a second block with the same windows in a few hundred rows each (see
  // summarize_rows), exact for every module. Empty where `data` is about as small, and for other
  // kinds of block.
  std::string summary;
  std::vector<BlobId> blobs;  // those that it mentions
};

using PackedBlockPtr = std::shared_ptr<const PackedBlock>;

enum class Summary { omit, include };

// Gathers windows, in order, into one block. Their names are stored once, so the more windows, the
// fewer bytes each takes. About a microsecond per row. One thread at a time.
class BlockPacker {
 public:
  // Copies the window. It holds on to the window's catalog only until a window with another is
  // added.
  void add(const Window& window);

  std::size_t windows() const { return windows_.size(); }
  // More would take too much memory, or come near the format's limits.
  bool full() const;

  // Folds the windows that exceed the tier's caps, and starts anew. There must be a window.
  PackedBlock finish(const Tier& tier, Summary summary);

 private:
  CatalogBuilder builder_;
  std::shared_ptr<const Catalog> source_;
  std::optional<CatalogCopier> copier_;
  std::vector<Window> windows_;
  std::size_t load_ = 0;
};

PackedBlock pack_windows(const Tier& tier, std::span<const WindowPtr> windows, Summary summary);

// Makes one block of each minute's short blocks of seconds, or as few as fit. They must be in
// order. Those that are large already are passed on as they are. Throws DamagedBlock.
std::vector<PackedBlockPtr> merge_blocks(std::span<const PackedBlockPtr> blocks);

// Adds up consecutive windows into one of a coarser tier. A change of event, rate or scope starts
// another, so that each window's settings hold for its samples. It folds as it goes, so its memory
// is bounded by the tier's caps and the largest single block. One thread at a time.
class Rollup {
 public:
  explicit Rollup(const Tier& tier) : tier_(tier) {}

  // The windows of one block, which share a catalog.
  void add(std::vector<Window> windows);

  bool empty() const { return sums_.empty(); }

  // Call once, when not empty.
  PackedBlock finish();

 private:
  void shrink();

  const Tier& tier_;
  CatalogBuilder builder_;
  std::vector<Window> sums_;
};

}  // namespace kheat
