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

// Lists every block of windows in history, in memory or on disk, and decides which to read, roll up
// or delete.
//
// The tiers overlap (see tiers.h), so a stretch of time can be in up to three blocks, and a scan
// must read exactly one of them. The index keeps each tier sorted by start. A block's parent is the
// block of the next coarser tier in whose span it starts, and its children are the blocks whose
// parent it is. A scan reads a parent in place of its children if they are gone, or to read fewer
// rows.
//
// The block cache owns it, and every thread reaches it under the cache's lock. It does no I/O. A
// week is about 2,500 entries of 32 bytes. Finding one is a binary search; planning a scan or an
// expiry takes about one search for each block in question.
class BlockIndex {
 public:
  // Replaces an entry with the same tier and start.
  void add(const IndexEntry& entry);
  // False if it was not there.
  bool remove(const IndexEntry& entry);
  // Removes the blocks of a tier that start before that time. Returns the span of the removed
  // blocks that had neither a parent nor children: the time that history has lost.
  std::optional<TimeRange> remove_before(BlockKind kind, WallTime time);
  void redate(const Redating& redating);

  std::size_t size() const;
  std::optional<TimeRange> extent() const;
  bool contains(const IndexEntry& entry) const;
  bool has_block_spanning(TimeRange span) const;
  bool has_children(const IndexEntry& entry) const;
  // For a block that has been removed: whether it has a parent with no children left. Scans then
  // read the parent, so the block's time is not a gap.
  bool parent_stands_in_for(const IndexEntry& entry) const;
  bool oldest_has_parent(BlockKind kind) const;

  // The finest data that is kept, unless that is too much to read and coarser will do.
  ScanPlan plan(TimeRange range, const Needs& needs) const;
  Resolution resolution(TimeRange range) const;

  // The children of the next roll-up into that tier: the oldest blocks that start at `from` or
  // later and have no parent. Empty until `now` reaches the end of the window that the roll-up
  // would cover.
  std::vector<IndexEntry> awaiting_rollup(const Tier& into, WallTime from, WallTime now) const;

  // The hole between blocks in which that time lies, if the hole is longer than a day: the machine
  // was off, or its clock leapt.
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
