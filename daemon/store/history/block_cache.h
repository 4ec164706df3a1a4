#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/model/health.h"
#include "daemon/store/history/block_index.h"
#include "daemon/store/history/damage_reports.h"
#include "daemon/store/history/database.h"
#include "daemon/store/history/recent_windows.h"
#include "daemon/store/history/timeline.h"
#include "daemon/store/history/write_ahead_log.h"

namespace kheat {

// All that the live store keeps in memory: the recent windows, some blocks, and the index of every
// block in history.
//
// The collector must never wait for the disk, and a query must see a window as soon as it is
// appended. So data stays here until the database has it, and each step of a block's life swaps one
// form for the next under one lock:
//
//   recent windows
//        | packed(), every 4 s
//        v
//     unmerged ---- take_for_wal() ---> write-ahead log, which only the next run reads
//        | merged(), once a minute
//        v
//      ready ------ unwritten() ------> database
//        | written()
//        v
//     written
//        | 70 s after it was packed
//        v
//     released: only its index entry stays
//
// Blocks of events and blobs start as `ready`, and go to the write-ahead log too. A blob is
// released as soon as it is written, and so are the blocks of the largest hosts. A block that the
// database does not take is released after ten minutes, or sooner once the blocks exceed 64 MiB.
//
// The live store owns it. The collector appends, the store's thread packs and writes, and any
// thread may query. It does no I/O and no packing, so only redate() holds the lock for long.
class BlockCache {
 public:
  // With `persistent`, a block that leaves memory unwritten is a loss, and is reported.
  explicit BlockCache(bool persistent) : persistent_(persistent) {}

  // From the collector to blocks.

  WindowPtr append(Window window);
  // The total length of the windows that wait to be packed.
  Nanos backlog() const;
  // Whether next_to_pack(false) has anything.
  bool block_is_due() const;
  // The windows of the next block, once it is complete or with `all`.
  std::vector<WindowPtr> next_to_pack(bool all) const;
  // Marks the windows as packed, and holds the blocks that were made of their rows, events and
  // blobs.
  void packed(const std::vector<WindowPtr>& windows, const std::vector<PackedBlockPtr>& blocks);
  std::uint64_t next_event_serial();

  // From blocks to the disk: first to the write-ahead log, then merged, and then to the database.

  // The unwritten blocks that no earlier call has returned.
  std::vector<PackedBlockPtr> take_for_wal();
  // The unmerged blocks, in order. merged() replaces them.
  std::vector<PackedBlockPtr> unmerged() const;
  void merged(const std::vector<PackedBlockPtr>& before, const std::vector<PackedBlockPtr>& after);
  // Whether the unmerged blocks are too large to wait in memory for the end of their minute.
  bool wants_early_write() const;

  struct Unwritten {
    std::vector<PackedBlockPtr> blocks;
    std::vector<BlobId> mentioned;
  };
  // About that many bytes of blocks, oldest first, without those that are still to be merged.
  Unwritten unwritten(std::size_t bytes) const;
  // Notes that the database has these blocks, whether or not they came from unwritten().
  void written(const Unwritten& batch);
  // Starts over with a database that was just opened, which holds exactly `contents`. `leftovers`
  // are from an earlier run's write-ahead log, and `clock` is what the wall clock reads.
  void adopt(const DatabaseContents& contents, const Leftovers& leftovers, WallTime clock);
  // Drops a block that cannot be read, and notes the gap. It is then among take_damaged().
  void damaged(const IndexEntry& entry, const std::string& cause);
  void damaged(BlockKey block);
  // Has `status` say that history holds blocks that only a newer release can read.
  void met_newer_block() { met_newer_ = true; }
  bool has_damaged() const;
  std::vector<BlockKey> take_damaged();
  // Whether the event is the gap of a damaged block that has since been recovered.
  bool is_mended(const Event& event) const;
  // Adds an event that belongs to no window.
  void note(const Event& event);
  // The end of the newest block: the present, as far as rolling up goes.
  WallTime packed_until() const;
  // The total length of the windows that this run has packed.
  Nanos packed_for() const;
  // The windows that the database lacks, from the first to the last.
  std::optional<TimeRange> unwritten_span() const;

  // After a clock that was ahead has come back.

  ClockLead clock_lead() const;
  // Only packed windows are looked at.
  std::optional<Redating> due_redating() const;
  // Call it once the database is redated, while no block is being packed. It is the only slow call:
  // it encodes again the blocks that are only in memory.
  void redate(const Redating& redating);

  template <typename Use>
  auto with_index(Use use) {
    const std::lock_guard lock(mutex_);
    return use(index_);
  }

  // For queries.

  struct Snapshot {
    ScanPlan plan;
    std::vector<PackedBlockPtr> held;  // for each block of the plan; null if only on disk
    WallTime blocks_until{};           // later windows are among `windows`
    std::vector<WindowPtr> windows;
  };
  Snapshot snapshot(TimeRange range, const Needs& needs) const;

  struct EventSnapshot {
    std::vector<Event> events;
    std::vector<PackedBlockPtr> blocks;  // newest first
    // Set if the database has more blocks of events: those with a serial number below this.
    std::optional<std::uint64_t> on_disk_before;
  };
  EventSnapshot events(TimeRange range) const;

  std::optional<TimeRange> extent() const;
  Resolution resolution(TimeRange range) const;
  std::optional<std::string> blob(BlobId id) const;
  WallTime stamp_for(WallTime clock) const;
  void report(Health& health) const;

 private:
  enum class BlockState : std::uint8_t {
    unmerged,  // a few seconds of windows, to be merged with the rest of their minute
    ready,     // in its final form, and waiting for the database
    written,   // in the database, so releasing it loses nothing
  };
  struct Held {
    PackedBlockPtr block;
    TimeRange span;
    Nanos last_used{};  // by packed_for_
    BlockState state = BlockState::ready;
    // Not a state: an unmerged or a ready block may or may not have gone to the write-ahead log,
    // which the history writer skips whenever it writes straight to the database.
    bool in_wal = false;

    bool written() const { return state == BlockState::written; }
  };
  using HeldBlocks = std::map<BlockKey, Held>;

  TimeRange before_recent(TimeRange range) const;
  Held& hold(const PackedBlockPtr& block);
  void hold_leftovers(const Leftovers& leftovers);
  void hold_event(const Event& event);
  void mention(BlobId id);
  void release_old();
  void redate_held(const Redating& redating);
  HeldBlocks::iterator release(HeldBlocks::iterator held);

  const bool persistent_;
  mutable std::mutex mutex_;
  Timeline timeline_;
  RecentWindows recent_;
  WallTime packed_until_{};
  // The total length of the windows that this run has packed. Unlike a stamp, it does not jump
  // after a suspend.
  Nanos packed_for_{};

  BlockIndex index_;
  HeldBlocks held_;
  std::size_t held_bytes_ = 0;
  std::optional<TimeRange> dropped_;  // what left memory unwritten since the last good write
  DamageReports damage_;

  std::uint64_t event_serial_ = 0;
  WallTime disk_events_until_{};  // the end of the events that only the database has

  // The blobs that blocks have mentioned since `mentions_since_`, and the mentions that the
  // database has yet to record. See kMentionLasts.
  boost::unordered_flat_set<BlobId> mentions_noted_, mentions_unwritten_;
  WallTime mentions_since_{};

  std::uint64_t dropped_blocks_ = 0;
  std::atomic<bool> met_newer_ = false;
};

}  // namespace kheat
