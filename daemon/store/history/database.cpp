#include "daemon/store/history/database.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>

#include "daemon/base/files.h"
#include "daemon/store/format/limits.h"
#include "daemon/store/history/database_pages.h"

namespace kheat {
namespace {

constexpr std::int64_t kApplicationId = 0x6b686561;  // "khea"
constexpr std::uint64_t kPageBytes = DatabasePages::kPageSize;

// The index repeats every small column, so that listing blocks reads none of their pages.
constexpr const char* kSchema = R"(
  CREATE TABLE blocks (
    id INTEGER PRIMARY KEY, kind INTEGER, key INTEGER, since INTEGER, until INTEGER,
    entries INTEGER, bytes INTEGER, summary BLOB, data BLOB);
  CREATE INDEX blocks_by_key ON blocks (kind, key, since, until, entries, bytes);)";

// An exclusive lock spares the shared-memory file, which a full disk could not hold. Blocks are
// read once, so the cache is for the trees' inner pages only.
constexpr const char* kConnectionSettings =
    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = 32; PRAGMA temp_store = MEMORY;"
    "PRAGMA secure_delete = OFF; PRAGMA cell_size_check = ON";

std::int64_t as_column(BlockKind kind) { return static_cast<std::int64_t>(kind); }
std::int64_t as_column(std::uint64_t number) { return static_cast<std::int64_t>(number); }

// SQLite can neither lock nor start its WAL on a read-only disk. The state directory's lock is what
// keeps others out.
sqlite::Connection connect_read_only(const std::string& path) {
  return {path, path_exists(path + "-wal") ? "mode=ro&vfs=unix-none" : "mode=ro&immutable=1"};
}

// Returns false for an empty database.
bool check_identity(sqlite::Connection& connection, const std::string& path) {
  if (connection.integer("SELECT count(*) FROM sqlite_master") == 0) return false;
  if (connection.integer("PRAGMA application_id") != kApplicationId) {
    throw sqlite::Failure("it is not a kheat history", SQLITE_NOTADB);
  }
  const std::int64_t version = connection.integer("PRAGMA user_version");
  if (version > kFormatVersion) {
    throw Error("cannot use " + path, "a newer kheat wrote it, " + in_newer_version(version),
                "upgrade kheat, or move the file away");
  }
  return true;
}

// An empty database is not worth waiting for the disk. The switch to WAL mode syncs it.
void create_schema(sqlite::Connection& connection) {
  connection.execute(fmt::format(
      "PRAGMA page_size = {}; PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL",
      kPageBytes));
  connection.transaction([&] {
    connection.execute(fmt::format("{} PRAGMA application_id = {}; PRAGMA user_version = {}",
                                   kSchema, kApplicationId, kFormatVersion));
  });
}

DatabaseContents list_contents(sqlite::Connection& connection) {
  // The list comes from the index alone. This finds damage to the root of the table now, and not
  // after a query has taken every block for lost.
  connection.integer("SELECT max(id) FROM blocks");
  DatabaseContents contents;
  sqlite::Statement list = connection.prepare(
      "SELECT kind, key, since, until, entries, bytes FROM blocks WHERE kind <= ? ORDER BY 1, 2",
      {as_column(BlockKind::events)});
  while (list.step()) {
    const auto kind = static_cast<BlockKind>(list.integer(0));
    const TimeRange span{wall_from_ns(list.integer(2)), wall_from_ns(list.integer(3))};
    if (span.from < WallTime{} || span.from > span.to || span.to > limits::kLatestTime ||
        (holds_windows(kind) && list.integer(1) != ns_of(span.from))) {
      throw sqlite::Failure("its index holds impossible times", SQLITE_CORRUPT);
    }
    if (holds_windows(kind)) {
      contents.windows.push_back({kind, span, static_cast<std::uint32_t>(list.integer(4)),
                                  static_cast<std::uint32_t>(list.integer(5))});
    } else {
      contents.last_event_serial = list.integer(1);
      contents.events_until = std::max(contents.events_until, span.to);
    }
  }
  return contents;
}

void insert_block(sqlite::Connection& connection, const PackedBlock& block, WallTime now) {
  const BlockHeader header = read_header(block.data);
  const WallTime until = header.kind == BlockKind::blob
                             ? std::max(now, header.span.to) + kMentionLasts
                             : header.span.to;
  if (connection.integer("SELECT 1 FROM blocks WHERE kind = ? AND key = ?",
                         {as_column(header.kind), as_column(header.key)}) != 0) {
    return;
  }
  // The version rises in the same transaction as the first new block, so an older release refuses
  // the database before it can take that block for damage and delete it. Until then, that release
  // can still use a history of version 1.
  if (connection.integer("PRAGMA user_version") < kFormatVersion) {
    connection.execute(fmt::format("PRAGMA user_version = {}", kFormatVersion));
  }
  sqlite::Statement insert = connection.prepare(
      "INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
      {as_column(header.kind), as_column(header.key), ns_of(header.span.from), ns_of(until),
       header.entries, as_column(block.data.size() + block.summary.size())});
  if (!block.summary.empty()) insert.bind(7, block.summary);
  insert.bind(8, block.data).step();
}

void redate_block(sqlite::Connection& connection, std::int64_t id, const Redating& redating) {
  PackedBlockPtr moved;
  try {
    sqlite::Statement select =
        connection.prepare("SELECT data, summary FROM blocks WHERE id = ?", {id});
    if (!select.step()) return;
    moved =
        redated(PackedBlock{std::string(select.bytes(0)), std::string(select.bytes(1))}, redating);
  } catch (const NewerBlock&) {
    return;
  } catch (const DamagedBlock&) {
    // The block is deleted, or history would still end in the future. Its time shows as a gap.
  }
  connection.prepare("DELETE FROM blocks WHERE id = ?", {id}).step();
  if (moved) insert_block(connection, *moved, WallTime{});
}

}  // namespace

DatabaseContents Database::open(const std::string& path, bool writable) {
  const std::lock_guard lock(mutex_);
  connection_.reset();
  log_bytes_ = 0;
  sqlite::Connection opened =
      writable ? sqlite::Connection(path, "mode=rw") : connect_read_only(path);
  try {
    opened.execute(kConnectionSettings);
    if (!check_identity(opened, path)) {
      if (!writable) return {};
      create_schema(opened);
    }
    if (writable) opened.execute("PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL");
    DatabaseContents contents = list_contents(opened);
    connection_ = std::move(opened);
    return contents;
  } catch (const Error&) {
    opened.leave_untouched();
    throw;
  }
}

void Database::close(bool cleanly) {
  const std::lock_guard lock(mutex_);
  if (connection_ && !cleanly) connection_->leave_untouched();
  connection_.reset();
}

bool Database::is_open() const {
  const std::lock_guard lock(mutex_);
  return connection_.has_value();
}

bool Database::moved() const {
  const std::lock_guard lock(mutex_);
  return connection_ && connection_->moved();
}

sqlite::Connection& Database::connection() const {
  if (!connection_) throw sqlite::Failure("it is not open", SQLITE_CANTOPEN);
  return *connection_;
}

std::optional<std::string> Database::read(BlockKind kind, std::uint64_t key, bool summary) const {
  const std::lock_guard lock(mutex_);
  if (!connection_) return std::nullopt;
  try {
    sqlite::Statement select = connection_->prepare(
        summary ? "SELECT coalesce(summary, data) FROM blocks WHERE kind = ? AND key = ?"
                : "SELECT data FROM blocks WHERE kind = ? AND key = ?",
        {as_column(kind), as_column(key)});
    if (!select.step()) return std::nullopt;
    return std::string(select.bytes(0));
  } catch (const sqlite::Failure& failure) {
    if (!failure.damaged()) last_read_failure_ = mono_now();
    throw;
  }
}

void Database::read_events(TimeRange range, std::uint64_t before_serial,
                           const std::function<bool(std::string_view)>& visit) const {
  const std::lock_guard lock(mutex_);
  if (!connection_) return;
  sqlite::Statement select = connection_->prepare(
      "SELECT data FROM blocks WHERE kind = ? AND key < ? AND until > ? AND since < ? "
      "ORDER BY key DESC",
      {as_column(BlockKind::events), as_column(before_serial), ns_of(range.from), ns_of(range.to)});
  while (select.step() && visit(select.bytes(0))) {
  }
}

void Database::write(std::span<const PackedBlockPtr> blocks, std::span<const BlobId> mentioned,
                     WallTime now) {
  const std::lock_guard lock(mutex_);
  sqlite::Connection& database = connection();
  database.execute("PRAGMA synchronous = FULL");
  database.transaction([&] {
    for (const BlobId id : mentioned) {
      database
          .prepare("UPDATE blocks SET until = max(until, ?) WHERE kind = ? AND key = ?",
                   {ns_of(now + kMentionLasts), as_column(BlockKind::blob), as_column(id)})
          .step();
    }
    for (const PackedBlockPtr& block : blocks) insert_block(database, *block, now);
  });
  database.execute("PRAGMA synchronous = NORMAL");
}

void Database::redate(const Redating& redating) {
  const std::lock_guard lock(mutex_);
  sqlite::Connection& database = connection();
  // Oldest first, so that no block moves onto the key of one that has yet to move.
  std::vector<std::int64_t> ids;
  for (sqlite::Statement list = database.prepare(
           "SELECT id FROM blocks WHERE kind <= ? AND until > ? ORDER BY kind, key",
           {as_column(BlockKind::events), ns_of(redating.hole.from)});
       list.step();) {
    ids.push_back(list.integer(0));
  }
  // secure_delete wipes the old rows, so that Rescue cannot find a block under its old times too.
  database.execute("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON");
  database.transaction([&] {
    for (const std::int64_t id : ids) redate_block(database, id, redating);
    database
        .prepare("UPDATE blocks SET until = until - ? WHERE kind = ? AND until > ?",
                 {redating.by.count(), as_column(BlockKind::blob),
                  ns_of(redating.hole.to + kMentionLasts)})
        .step();
  });
  database.execute("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF");
}

void Database::add_rollup(const PackedBlock& block) {
  const std::lock_guard lock(mutex_);
  connection().transaction([&] { insert_block(connection(), block, WallTime{}); });
}

void Database::remove(BlockKind kind, std::uint64_t key) {
  const std::lock_guard lock(mutex_);
  connection()
      .prepare("DELETE FROM blocks WHERE kind = ? AND key = ?", {as_column(kind), as_column(key)})
      .step();
}

void Database::remove_keys_before(BlockKind kind, WallTime key) {
  const std::lock_guard lock(mutex_);
  connection()
      .prepare("DELETE FROM blocks WHERE kind = ? AND key < ?", {as_column(kind), ns_of(key)})
      .step();
}

void Database::remove_ended_by(BlockKind kind, WallTime time) {
  const std::lock_guard lock(mutex_);
  connection()
      .prepare("DELETE FROM blocks WHERE kind = ? AND until <= ?", {as_column(kind), ns_of(time)})
      .step();
}

WallTime Database::remove_oldest(BlockKind kind, std::uint64_t bytes) {
  constexpr std::string_view kOldest =
      "FROM (SELECT id, until, sum(bytes) OVER (ORDER BY until, id) - bytes AS freed"
      "      FROM blocks WHERE kind = ?) WHERE freed <= ?";
  const std::lock_guard lock(mutex_);
  const WallTime until = wall_from_ns(connection().integer(
      fmt::format("SELECT max(until) {}", kOldest), {as_column(kind), as_column(bytes)}));
  connection()
      .prepare(fmt::format("DELETE FROM blocks WHERE id IN (SELECT id {})", kOldest),
               {as_column(kind), as_column(bytes)})
      .step();
  return until;
}

std::map<BlockKind, std::uint64_t> Database::bytes_by_kind() const {
  const std::lock_guard lock(mutex_);
  std::map<BlockKind, std::uint64_t> bytes;
  sqlite::Statement sums = connection().prepare("SELECT kind, sum(bytes) FROM blocks GROUP BY 1");
  while (sums.step()) bytes[static_cast<BlockKind>(sums.integer(0))] = sums.integer(1);
  return bytes;
}

std::uint64_t Database::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return kPageBytes * (connection().integer("PRAGMA page_count") -
                       connection().integer("PRAGMA freelist_count"));
}

void Database::fit(std::uint64_t file_bytes, std::uint64_t log_bytes) {
  const std::lock_guard lock(mutex_);
  sqlite::Connection& database = connection();
  if (std::exchange(log_bytes_, log_bytes) != log_bytes) {
    database.execute(fmt::format("PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = {}",
                                 std::max<std::uint64_t>(log_bytes / kPageBytes / 2, 1),
                                 log_bytes));
  }
  const std::int64_t free = database.integer("PRAGMA freelist_count");
  if (free == 0) return;
  const std::int64_t pages = database.integer("PRAGMA page_count");
  const std::int64_t excess =
      std::max(pages - as_column(file_bytes / kPageBytes), free > pages / 2 + 256 ? free : 0);
  // Moved pages pass through SQLite's WAL, so they go a few at a time.
  const std::int64_t step = as_column(log_bytes / kPageBytes) + 1;
  for (std::int64_t left = std::min(excess, free); left > 0; left -= step) {
    database.execute(fmt::format("PRAGMA incremental_vacuum({})", std::min(left, step)));
  }
  if (excess > 0) database.execute("PRAGMA wal_checkpoint(TRUNCATE)");
}

}  // namespace kheat
