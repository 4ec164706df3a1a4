#include "daemon/store/history/keeper.h"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>

#include "daemon/base/files.h"
#include "daemon/base/log.h"
#include "daemon/store/history/reader.h"

namespace kheat {
namespace {

constexpr std::size_t kBytesPerCommit = 1U << 20U;
// After a roll-up of this many rows, there is memory worth giving back.
constexpr std::uint64_t kRowsWorthTrimming = 2000;

// Whether a history that short can do with windows, or blocks, that long: they blur where it ends.
bool is_fine_enough(Nanos length, Nanos keep) { return 10 * length <= keep; }

}  // namespace

Keeper::Keeper(const StoreOptions& options, Ledger& ledger, Database& database)
    : ledger_(ledger),
      database_(database),
      directory_(options.state_dir),
      journal_(directory_.path(), directory_.journal_path()),
      retention_(ledger, database) {
  reconfigure(options);
  try {
    directory_.claim();
  } catch (const DirectoryInUse&) {
    throw;
  } catch (const Error& error) {
    note_trouble(error);
    return;
  }
  attempt([] {});
}

// Runs `work` on a writable database. If that turns out to be damaged, once more on a new one.
template <typename Work>
bool Keeper::attempt(Work work) {
  try {
    try {
      connect();
      work();
    } catch (const sqlite::Failure& failure) {
      if (!failure.damaged()) throw;
      set_aside(failure.cause());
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

void Keeper::connect() {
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

void Keeper::open(bool writable) {
  const DatabaseContents contents = database_.open(directory_.database_path(), writable);
  ledger_.adopt(contents, std::exchange(read_journal_, true) ? Leftovers{} : journal_.read(),
                wall_now());
  writable_ = writable;
  written_until_ = 0;
  rolled_until_ = {};
}

void Keeper::set_aside(const std::string& cause) {
  database_.close(false);
  writable_ = false;
  const std::string aside = directory_.set_database_aside(wall_now());
  log::error("{} is damaged ({}); it is set aside as {}", directory_.database_path(), cause, aside);
  ledger_.note({.time = ledger_.stamp_for(wall_now()),
                .name = "damaged history set aside",
                .details = {{"reason", cause}, {"file", aside}}});
  const std::lock_guard lock(mutex_);
  // A disk that keeps damaging files is not filled with copies.
  if (std::exchange(shared_.set_aside, aside).empty()) rescue_.emplace(aside);
}

void Keeper::note_trouble(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (!shared_.trouble) {
    log::error("{}: {}; until that changes, history is kept in memory only", error.what(),
               error.cause());
  }
  shared_.trouble = error;
  ++shared_.failures;
}

bool Keeper::round(bool thorough) {
  std::unique_lock lock(mutex_);
  const Nanos keep = shared_.keep;
  const std::uint64_t max_bytes = shared_.max_bytes;
  const bool troubled = shared_.trouble.has_value();
  merges_ = is_fine_enough(kMinute, keep);
  thorough |= std::exchange(shared_.reconfigured, false) || !merges_;
  lock.unlock();

  const WallTime now = ledger_.packed_until();
  const bool journaled = !troubled && !thorough && journal_.append(ledger_.take_for_journal());
  const bool minute_is_over = round_down(now, kMinute) != round_down(written_until_, kMinute);
  const bool write =
      !journaled || minute_is_over || journal_.size() > journal_bytes_within(max_bytes);
  if (!write && !more_) return false;

  more_ = false;
  attempt([&] {
    // A database that is new to this connection has none of what the ledger holds.
    if (write || written_until_ == 0) write_pending(now);
    for (const auto& [kind, key] : ledger_.take_damaged()) {
      database_.remove(kind, key);
      rolled_until_ = {};
    }
    more_ = rescue_some() || roll_up_one(keep);
    if (!more_) retention_.expire(keep);
    const Retention::Fitted fitted = retention_.keep_within(max_bytes);
    const std::lock_guard report(mutex_);
    shared_.disk_bytes = fitted.bytes;
    shared_.evictions += fitted.evictions;
  });
  return more_;
}

void Keeper::last_round() {
  if (attempt([&] { write_pending(ledger_.packed_until()); })) journal_.remove();
}

void Keeper::merge_short_blocks() {
  const std::vector<PackedBlockPtr> blocks = ledger_.unmerged();
  try {
    ledger_.merged(blocks, merges_ ? merge_blocks(blocks) : blocks);
  } catch (const std::exception&) {
    // They are as true unmerged, and a damaged one is dealt with when it is read.
    ledger_.merged(blocks, blocks);
  }
}

void Keeper::write_pending(WallTime now) {
  merge_short_blocks();
  for (;;) {
    const Ledger::Unwritten batch = ledger_.unwritten(kBytesPerCommit);
    if (batch.blocks.empty()) break;
    database_.write(batch.blocks, batch.mentioned, now);
    ledger_.written(batch);
    const std::lock_guard lock(mutex_);
    if (std::exchange(shared_.trouble, std::nullopt)) log::info("history is being written again");
  }
  written_until_ = now;
  journal_.restart();
}

bool Keeper::rescue_some() {
  if (!rescue_) return false;
  const Ledger::Unwritten batch{.blocks = rescue_->next(kBytesPerCommit)};
  if (batch.blocks.empty()) {
    rescue_.reset();
    return true;
  }
  database_.write(batch.blocks, {}, std::max(ledger_.packed_until(), wall_now()));
  ledger_.written(batch);
  return true;
}

// Roll-ups are made from what is on disk, so a restart or a crash needs no other path.
bool Keeper::roll_up_one(Nanos keep) {
  for (std::size_t number = 1; number < kTiers.size(); ++number) {
    const Tier& tier = kTiers.at(number);
    if (!is_fine_enough(tier.resolution.window, keep)) break;
    WallTime& rolled_until = rolled_until_.at(number);
    const std::vector<IndexEntry> children = ledger_.with_index([&](const BlockIndex& index) {
      return index.awaiting_rollup(tier, rolled_until, written_until_);
    });
    if (children.empty()) continue;
    roll_up(tier, children);
    rolled_until = children.back().span.from + 1;
    // A merge's and a roll-up's tables are the daemon's largest, and lie idle for a minute.
    std::uint64_t rows = 0;
    for (const IndexEntry& child : children) rows += child.rows;
    if (rows >= kRowsWorthTrimming) malloc_trim(0);
    return true;
  }
  return false;
}

void Keeper::roll_up(const Tier& tier, const std::vector<IndexEntry>& children) {
  Rollup rollup(tier);
  for (const IndexEntry& child : children) {
    rollup.add(read_history_block(ledger_, database_, child));
  }
  if (rollup.empty()) return;
  const auto block = std::make_shared<const PackedBlock>(rollup.finish());
  database_.add_rollup(*block);
  ledger_.written({.blocks = {block}});
}

void Keeper::reconfigure(const StoreOptions& options) {
  const std::lock_guard lock(mutex_);
  shared_.keep = options.keep;
  shared_.max_bytes = options.max_bytes;
  shared_.reconfigured = true;
}

void Keeper::report(Health& health) const {
  const std::lock_guard lock(mutex_);
  Feature history{.name = "history", .on = !shared_.trouble};
  if (const std::optional<Error>& trouble = shared_.trouble) {
    health.problems.emplace_back("History is not being written.");
    history.reason =
        fmt::format("{}: {}; up to ten minutes wait in memory", trouble->what(), trouble->cause());
    history.fix = trouble->fix().empty()
                      ? "free some space or make the disk writable; writing resumes by itself"
                      : trouble->fix();
  } else if (!shared_.set_aside.empty()) {
    history.reason = "a damaged database was set aside as " + shared_.set_aside;
    history.fix = "delete that file when you no longer want it";
  } else {
    history.reason =
        fmt::format("{}, for {} and up to {:g} MB", directory_.path(),
                    format_duration(shared_.keep), static_cast<double>(shared_.max_bytes) / 1e6);
  }
  health.features.push_back(std::move(history));
  health.counters["history.disk_bytes"] = shared_.disk_bytes;
  health.counters["history.write_failures"] = shared_.failures;
  health.counters["history.evictions"] = shared_.evictions;
}

}  // namespace kheat
