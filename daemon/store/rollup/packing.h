#pragma once

#include <memory>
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
  // A second block with the same windows in a few hundred rows each, exact for every module.
  // Empty where `data` is about as small, and for other kinds of block.
  std::string summary;
  std::vector<BlobId> blobs;  // those that it mentions
};

using PackedBlockPtr = std::shared_ptr<const PackedBlock>;

enum class Summary { omit, include };

// Packs one or more windows, in order, folding those that exceed the tier's caps. About a
// microsecond per row.
PackedBlock pack_windows(const Tier& tier, std::span<const WindowPtr> windows, Summary summary);

// Adds up consecutive windows into one of a coarser tier. A change of event, rate or scope starts
// another, so that each stays described truly. It folds as it goes, so its memory is bounded by
// the tier's caps and the largest single block. One thread at a time.
class Rollup {
 public:
  explicit Rollup(const Tier& tier) : tier_(tier) {}

  // The windows of one block, which share a catalog.
  void add(std::span<const Window> windows);

  bool empty() const { return sums_.empty(); }

  // Call once, when not empty.
  PackedBlock finish();

 private:
  Window& sum_for(const Window& window);
  void shrink();

  const Tier& tier_;
  CatalogBuilder builder_;
  std::vector<Window> sums_;
};

}  // namespace kheat
