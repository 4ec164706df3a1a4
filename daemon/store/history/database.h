#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/store/history/block_index.h"
#include "daemon/store/history/redating.h"
#include "daemon/store/history/sqlite.h"

namespace kheat {

// A block mentions a blob if one of its functions refers to it. Each mention extends the blob's
// life to this far ahead, so the database need not be updated for every block.
inline constexpr Nanos kMentionLasts = kHour;

// What an opened database holds.
struct DatabaseContents {
  std::vector<IndexEntry> windows;
  std::uint64_t last_event_serial = 0;
  WallTime events_until{};
};

// Blocks in SQLite, found by kind and key. Any thread; calls take turns, and may wait for the
// disk. They throw sqlite::Failure. While it is closed, reads find nothing.
class Database {
 public:
  // Throws Error for a database of a newer release, which it leaves as it is.
  DatabaseContents open(const std::string& path, bool writable);
  // Without `cleanly`, the files stay exactly as they are.
  void close(bool cleanly);
  bool is_open() const;
  // Its file was deleted or renamed.
  bool moved() const;

  // With `summary`, the block's summary if it has one.
  std::optional<std::string> read(BlockKind kind, std::uint64_t key, bool summary) const;
  // When read() last failed for a reason other than damage; 0 if it never has. Never waits.
  MonoTime last_read_failure() const { return last_read_failure_; }
  // Visits the blocks of events that touch the range, newest first, until `visit` returns false.
  void read_events(TimeRange range, std::uint64_t before_serial,
                   const std::function<bool(std::string_view)>& visit) const;

  // All or nothing, and on the disk when it returns. Blocks that are there already stay.
  void write(std::span<const PackedBlockPtr> blocks, std::span<const BlobId> mentioned,
             WallTime now);
  // Likewise all or nothing.
  void redate(const Redating& redating);

  // These do not wait for the disk. A power cut may undo the last few, which are then done again.
  void add_rollup(const PackedBlock& block);
  void remove(BlockKind kind, std::uint64_t key);
  void remove_keys_before(BlockKind kind, WallTime key);
  // The events that are over, or the blobs that were last mentioned, by that time.
  void remove_ended_by(BlockKind kind, WallTime time);
  // The oldest events or blobs, one block at least, up to about that many bytes. Returns the end of
  // the last.
  WallTime remove_oldest(BlockKind kind, std::uint64_t bytes);

  std::map<BlockKind, std::uint64_t> bytes_by_kind() const;
  // The size of the pages that are in use.
  std::uint64_t used_bytes() const;
  // Gives free pages back while the file is larger than `file_bytes`, or mostly empty, and keeps
  // SQLite's WAL to about `log_bytes`.
  void fit(std::uint64_t file_bytes, std::uint64_t log_bytes);

 private:
  sqlite::Connection& connection() const;

  mutable std::mutex mutex_;
  mutable std::optional<sqlite::Connection> connection_;
  std::uint64_t log_bytes_ = 0;
  mutable std::atomic<MonoTime> last_read_failure_{};
};

}  // namespace kheat
