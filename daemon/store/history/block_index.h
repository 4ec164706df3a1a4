#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "daemon/store/history/redating.h"
#include "daemon/store/rollup/packing.h"
#include "daemon/store/rollup/tiers.h"

namespace kheat {

// What is known of a block of windows without reading it. Its key is its start.
struct IndexEntry {
  BlockKind kind = BlockKind::seconds;
  TimeRange span;
  std::uint32_t rows = 0;
  std::uint32_t bytes = 0;
};

IndexEntry index_entry_of(const PackedBlock& block);

// The blocks that answer a scan, oldest first.
struct ScanPlan {
  std::vector<IndexEntry> blocks;
  bool summaries = false;  // read each block's summary, where it has one
};

// Every block of windows in history: about 2,500 for a week. A block's parent is the one of the
// next tier in which it starts. Pure bookkeeping, with no locking of its own.
class BlockIndex {
 public:
  // Replaces an entry with the same tier and start.
  void add(const IndexEntry& entry);
  // False if it was not there.
  bool remove(const IndexEntry& entry);
  // Removes the blocks of a tier that start before that time. Returns the span of those among them
  // for which no other tier answers.
  std::optional<TimeRange> remove_before(BlockKind kind, WallTime time);
  void redate(const Redating& redating);

  std::size_t size() const;
  std::optional<TimeRange> extent() const;
  bool contains(const IndexEntry& entry) const;
  bool has_block_spanning(TimeRange span) const;
  bool has_children(const IndexEntry& entry) const;
  // It is gone, and its parent has no other child, so that now answers for its time.
  bool parent_stands_in_for(const IndexEntry& entry) const;
  bool oldest_has_parent(BlockKind kind) const;

  // The finest data that is kept, unless that is too much to read and coarser will do.
  ScanPlan plan(TimeRange range, const Needs& needs) const;
  Resolution resolution(TimeRange range) const;

  // The oldest blocks that start at `from` or later and lack a parent in tier `into`, if the
  // stretch that it would cover is over at `now`.
  std::vector<IndexEntry> awaiting_rollup(const Tier& into, WallTime from, WallTime now) const;

  // The stretch of more than a day without a block in which that time lies, if it lies between
  // blocks: the machine was off, or its clock leapt.
  std::optional<TimeRange> leap_around(WallTime time) const;
  // The stretches between blocks that are at least that long and end after `from`, oldest first.
  std::vector<TimeRange> holes(WallTime from, Nanos shortest) const;

  // The time to pass to remove_before, if anything is to go: for age, or to free that many bytes.
  // Siblings go together, so that a parent takes over from all of its children at once.
  std::optional<WallTime> expiry(const Tier& tier, WallTime now, Nanos keep) const;
  std::optional<WallTime> eviction(BlockKind kind, std::uint64_t bytes) const;

 private:
  using Entries = std::deque<IndexEntry>;

  const IndexEntry* parent_of(const IndexEntry& entry) const;
  std::vector<IndexEntry> cover(TimeRange range, std::size_t coarsest) const;

  std::array<Entries, kTiers.size()> tiers_;
};

}  // namespace kheat
