#include "daemon/store/history/history_writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "daemon/base/allocator.h"
#include "daemon/base/files.h"
#include "daemon/base/log.h"
#include "daemon/store/history/reader.h"

namespace kheat {
namespace {

constexpr std::size_t kBytesPerCommit = 1U << 20U;
// After a roll-up of this many rows, there is memory worth giving back.
constexpr std::uint64_t kRowsWorthTrimming = 2000;
// A small history is recovered before the first question. A large one does not hold up the start.
constexpr int kCommitsRecoveredAtStart = 8;
// Says why the last run, though told to stop, could not write the end of its history.
constexpr const char* kUnwrittenMarker = "history.unwritten";

// Whether windows or blocks of that length suit that `keep`. They expire whole, so long ones would
// make a short history overshoot it.
bool is_fine_enough(Nanos length, Nanos keep) { return 10 * length <= keep; }

}  // namespace

HistoryWriter::HistoryWriter(const StoreOptions& options, WallTime clock, BlockCache& cache,
                             Database& database)
    : cache_(cache),
      database_(database),
      directory_(options.state_dir),
      wal_(directory_.path(), directory_.wal_path()),
      retention_(cache, database, limits_),
      recovery_(directory_, cache, database),
      opened_at_(clock) {
  reconfigure(options);
  try {
    directory_.claim();
  } catch (const DirectoryInUse&) {
    throw;
  } catch (const Error& error) {
    note_trouble(error);
    return;
  }
  recovery_.resume();
  attempt([&] {
    for (int i = 0; i < kCommitsRecoveredAtStart && recovery_.copy_some(kBytesPerCommit); ++i) {
    }
    start_limits();
  });
}

// Runs `work` on a writable database. If the database turns out to be damaged, runs it once more on
// a new one.
template <typename Work>
bool HistoryWriter::attempt(Work work) {
  try {
    try {
      connect();
      work();
    } catch (const sqlite::Failure& failure) {
      if (!failure.damaged()) throw;
      database_.close(false);
      writable_ = false;
      recovery_.set_aside(failure.cause());
      connect();
      work();
    }
    return true;
  } catch (const sqlite::Failure& failure) {
    // Other failures can stick to a connection, as when its disk was mounted anew.
    writable_ = writable_ && failure.disk_full();
    note_trouble(Error("cannot write " + directory_.database_path(),
                       failure.disk_full() ? "the disk is full" : failure.cause()));
  } catch (const Error& error) {
    note_trouble(error);
  }
  return false;
}

void HistoryWriter::connect() {
  if (database_.moved()) {
    database_.close(false);
    writable_ = false;
  }
  if (writable_) return;
  directory_.claim();
  try {
    directory_.prepare_for_writing();
  } catch (const Error&) {
    if (!database_.is_open() && path_exists(directory_.database_path())) open(false);
    throw;
  }
  open(true);
}

void HistoryWriter::open(bool writable) {
  const DatabaseContents contents = database_.open(directory_.database_path(), writable);
  Leftovers leftovers;
  if (!std::exchange(read_wal_, true)) {
    leftovers = wal_.read();
    leftovers.write_failure = valid_utf8(directory_.marker(kUnwrittenMarker));
  }
  cache_.adopt(contents, leftovers, opened_at_);
  writable_ = writable;
  written_until_ = {};
  rolled_until_ = {};
}

void HistoryWriter::note_trouble(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (!shared_.trouble) {
    log::error("{}: {}; until that changes, history is kept in memory only", error.what(),
               error.cause());
  }
  shared_.trouble = error;
  ++shared_.failures;
}

bool HistoryWriter::round(bool thorough) {
  recovery_.forget_deleted_files();
  const Nanos ran = cache_.packed_for();
  limits_.pass(ran - std::exchange(grace_counted_, ran));
  const Nanos keep = limits_.keep();
  const std::uint64_t max_bytes = limits_.max_bytes();

  std::unique_lock lock(mutex_);
  const bool troubled = shared_.trouble.has_value();
  merges_ = is_fine_enough(kMinute, keep);
  thorough |= std::exchange(shared_.reconfigured, false) || !merges_;
  lock.unlock();

  const WallTime now = cache_.packed_until();
  const bool in_wal = !troubled && !thorough && wal_.append(cache_.take_for_wal());
  const bool minute_is_over = round_down(now, kMinute) != round_down(written_until_, kMinute);
  const bool write = !in_wal || minute_is_over || wal_.size() > wal_bytes_within(max_bytes) ||
                     cache_.wants_early_write();
  if (!write && !more_ && !cache_.has_damaged()) return false;

  more_ = false;
  attempt([&] {
    relieve_filling_disk();
    // A database that was just opened may lack any of the blocks in the cache.
    if (write || written_until_ == WallTime{}) write_pending(now);
    for (const auto& [kind, key] : cache_.take_damaged()) {
      database_.remove(kind, key);
      rolled_until_ = {};
    }
    more_ = recovery_.copy_some(kBytesPerCommit) || roll_up_one(keep);
    start_limits();
    if (!limits_.started()) return;
    if (!more_) retention_.expire(limits_.keep());
    keep_within(limits_.max_bytes());
  });
  save_limits();
  return more_;
}

// The limits start, and so can delete, only once recovery has brought all of history back.
void HistoryWriter::start_limits() {
  if (limits_.started() || recovery_.under_way()) return;
  const std::uint64_t bytes = database_.used_bytes();
  {
    const std::lock_guard lock(mutex_);
    shared_.disk_bytes = bytes;
  }
  limits_.start(directory_.saved_limits(), holdings());
  save_limits();
}

// If this fails, the next run finds older limits or none, and gives their grace again.
void HistoryWriter::save_limits() {
  if (!limits_.started()) return;
  std::string text = limits_.text();
  if (text != saved_limits_ && directory_.save_limits(text)) saved_limits_ = std::move(text);
}

void HistoryWriter::keep_within(std::uint64_t max_bytes) {
  const Retention::Fitted fitted = retention_.keep_within(max_bytes);
  const std::lock_guard lock(mutex_);
  shared_.disk_bytes = fitted.bytes;
  shared_.evictions += fitted.evictions;
}

// This runs before writing, since a write to a full disk would end the round.
void HistoryWriter::relieve_filling_disk() {
  if (!limits_.started()) return;
  const std::uint64_t used = database_.used_bytes();
  const std::uint64_t cap = limits_.max_bytes_on_filling_disk(used, directory_.shortfall());
  if (cap == limits_.max_bytes() || used <= database_bytes_within(cap)) return;
  if (!std::exchange(told_of_filling_, true)) {
    log::warning("the disk is nearly full, so the lower history.max_size deletes history now");
  }
  keep_within(cap);
}

void HistoryWriter::last_round() {
  limits_.pass(cache_.packed_for() - grace_counted_);
  save_limits();
  if (attempt([&] { write_pending(cache_.packed_until()); })) return wal_.remove();

  const Error trouble = [&] {
    const std::lock_guard lock(mutex_);
    return *shared_.trouble;
  }();
  // Without a database of this release to go on with, the marker would never be read or cleared.
  if (read_wal_) directory_.set_marker(kUnwrittenMarker, trouble.cause());
  std::optional<TimeRange> lost = cache_.unwritten_span();
  if (!lost) return;
  // What the write-ahead log has is not lost: the next run reads it.
  for (const PackedBlockPtr& block : wal_.read().blocks) {
    const BlockHeader header = read_header(block->data);
    if (holds_windows(header.kind)) lost->from = std::max(lost->from, header.span.to);
  }
  if (lost->from >= lost->to) return;
  log::error("{} of history is lost, from {} to {}: {}: {}", format_duration(lost->to - lost->from),
             format_rfc3339(lost->from), format_rfc3339(lost->to), trouble.what(), trouble.cause());
}

bool HistoryWriter::redate(const Redating& redating) {
  // The hole may be only what is not yet recovered.
  if (recovery_.under_way()) return false;
  bool done = false;
  attempt([&] {
    if (recovery_.under_way()) return;
    write_pending(cache_.packed_until());
    // After a power cut, the write-ahead log must not bring blocks back under their old times.
    wal_.sync();
    database_.redate(redating);
    done = true;
  });
  if (!done) return false;
  limits_.redate(redating);
  written_until_ = redating(written_until_);
  rolled_until_ = {};
  return true;
}

void HistoryWriter::merge_short_blocks() {
  const std::vector<PackedBlockPtr> blocks = cache_.unmerged();
  try {
    cache_.merged(blocks, merges_ ? merge_blocks(blocks) : blocks);
  } catch (const std::exception&) {
    // Merging only saves room, so the blocks are written as they are. A damaged one is dealt with
    // when it is read.
    cache_.merged(blocks, blocks);
  }
}

void HistoryWriter::write_pending(WallTime now) {
  merge_short_blocks();
  for (;;) {
    const BlockCache::Unwritten batch = cache_.unwritten(kBytesPerCommit);
    if (batch.blocks.empty()) break;
    database_.write(batch.blocks, batch.mentioned, now);
    cache_.written(batch);
    const std::lock_guard lock(mutex_);
    if (std::exchange(shared_.trouble, std::nullopt)) log::info("history is being written again");
  }
  if (written_until_ == WallTime{}) directory_.clear_marker(kUnwrittenMarker);
  written_until_ = now;
  wal_.restart();
}

// Roll-ups are made from what is on disk, so a restart or a crash needs no other path.
bool HistoryWriter::roll_up_one(Nanos keep) {
  for (std::size_t number = 1; number < kTiers.size(); ++number) {
    const Tier& tier = kTiers.at(number);
    if (!is_fine_enough(tier.resolution.window, keep)) break;
    WallTime& rolled_until = rolled_until_.at(number);
    const std::vector<IndexEntry> children = cache_.with_index([&](const BlockIndex& index) {
      return index.awaiting_rollup(tier, rolled_until, written_until_);
    });
    if (children.empty()) continue;
    roll_up(tier, children);
    rolled_until = children.back().span.from + 1ns;
    // A merge's and a roll-up's tables are the daemon's largest, and lie idle for a minute.
    std::uint64_t rows = 0;
    for (const IndexEntry& child : children) rows += child.rows;
    if (rows >= kRowsWorthTrimming) trim_heap();
    return true;
  }
  return false;
}

void HistoryWriter::roll_up(const Tier& tier, const std::vector<IndexEntry>& children) {
  Rollup rollup(tier);
  for (const IndexEntry& child : children) {
    try {
      rollup.add(read_history_block(cache_, database_, child));
    } catch (const NewerBlock&) {
      // A roll-up without that block would replace it, and the block's samples would be gone for
      // good.
      return cache_.met_newer_block();
    }
  }
  if (rollup.empty()) return;
  const auto block = std::make_shared<const PackedBlock>(rollup.finish());
  database_.add_rollup(*block);
  cache_.written({.blocks = {block}});
}

void HistoryWriter::reconfigure(const StoreOptions& options) {
  limits_.want(options, holdings());
  const std::lock_guard lock(mutex_);
  shared_.reconfigured = true;
}

Holdings HistoryWriter::holdings() const {
  const std::optional<TimeRange> extent = cache_.extent();
  const std::lock_guard lock(mutex_);
  return {extent, shared_.disk_bytes};
}

void HistoryWriter::report(Health& health) const {
  const std::optional<std::string> set_aside = recovery_.report(health);
  if (const MonoTime failed = database_.last_read_failure();
      failed != MonoTime{} && mono_now() - failed < kHour) {
    health.problems.emplace_back(
        "History could not be read in the last hour, so answers may have had gaps. Check the "
        "disk.");
  }
  const Holdings held = holdings();
  const std::lock_guard lock(mutex_);
  FeatureState history{.name = "history", .on = !shared_.trouble};
  if (const std::optional<Error>& trouble = shared_.trouble) {
    health.problems.emplace_back("History is not being written.");
    history.reason =
        fmt::format("{}: {}; up to ten minutes wait in memory", trouble->what(), trouble->cause());
    history.fix = trouble->fix().empty()
                      ? "free some space or make the disk writable; writing resumes by itself"
                      : trouble->fix();
  } else if (set_aside) {
    history.reason = "a damaged database was set aside as " + *set_aside;
    history.fix = "delete that file when you no longer want it";
  } else {
    history.reason = fmt::format("{}, for {} and up to {:g} MB", directory_.path(),
                                 format_duration(limits_.keep()),
                                 static_cast<double>(limits_.max_bytes()) / 1e6);
  }
  health.features.push_back(std::move(history));
  limits_.report(held, health);
  health.counters["history.disk_bytes"] = shared_.disk_bytes;
  health.counters["history.write_failures"] = shared_.failures;
  health.counters["history.evictions"] = shared_.evictions;
}

}  // namespace kheat
