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
constexpr std::uint64_t kMostLogBytes = 2U << 20U;

// When history outgrows its cap, the kind that is furthest over its share gives way. Until then any
// kind may use what the others do not.
double share_of_cap(BlockKind kind) {
  if (kind == BlockKind::seconds) return 0.4;
  return holds_windows(kind) ? 0.25 : 0.05;
}

}  // namespace

Keeper::Keeper(const StoreOptions& options, Ledger& ledger, Database& database)
    : ledger_(ledger), database_(database), directory_(options.state_dir) {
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
  ledger_.adopt(database_.open(directory_.database_path(), writable), wall_now());
  writable_ = writable;
  rolled_until_ = {};
}

void Keeper::set_aside(const std::string& cause) {
  database_.close(false);
  writable_ = false;
  const std::string aside = directory_.set_database_aside(wall_now());
  log::error("{} is damaged ({}); it is set aside as {}", directory_.database_path(), cause, aside);
  ledger_.note({.time = wall_now() + ledger_.lead(),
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

bool Keeper::round() {
  std::unique_lock lock(mutex_);
  const Nanos keep = shared_.keep;
  const std::uint64_t max_bytes = shared_.max_bytes;
  lock.unlock();

  bool more = false;
  attempt([&] {
    write_pending();
    for (const auto& [kind, key] : ledger_.take_damaged()) {
      database_.remove(kind, key);
      rolled_until_ = {};
    }
    more = rescue_some() || roll_up_one(keep);
    if (!more) expire(keep);
    keep_within(max_bytes);
  });
  return more;
}

void Keeper::last_round() {
  attempt([&] { write_pending(); });
}

void Keeper::write_pending() {
  for (;;) {
    const Ledger::Unwritten batch = ledger_.unwritten(kBytesPerCommit);
    if (batch.blocks.empty()) return;
    database_.write(batch.blocks, batch.mentioned, ledger_.packed_until());
    ledger_.written(batch);
    const std::lock_guard lock(mutex_);
    if (std::exchange(shared_.trouble, std::nullopt)) log::info("history is being written again");
  }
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
  const WallTime now = ledger_.packed_until();
  for (std::size_t number = 1; number < kTiers.size(); ++number) {
    const Tier& tier = kTiers.at(number);
    // Windows that long would blur where so short a history ends.
    if (keep < 10 * tier.resolution.window) break;
    WallTime& rolled_until = rolled_until_.at(number);
    const std::vector<IndexEntry> children = ledger_.with_index(
        [&](const BlockIndex& index) { return index.awaiting_rollup(tier, rolled_until, now); });
    if (children.empty()) continue;
    // Blocks that were packed since the last write are among the children too.
    write_pending();

    Ledger::Unwritten batch;
    {
      Rollup rollup(tier);
      for (const IndexEntry& child : children) {
        rollup.add(read_history_block(ledger_, database_, child));
      }
      if (!rollup.empty()) batch.blocks = {std::make_shared<PackedBlock>(rollup.finish())};
    }
    database_.write(batch.blocks, {}, now);
    ledger_.written(batch);
    rolled_until = children.back().span.from + 1;
    // A roll-up's tables are the daemon's largest, and are not needed for another minute.
    malloc_trim(0);
    return true;
  }
  return false;
}

void Keeper::remove_before(BlockKind kind, WallTime time) {
  database_.remove_keys_before(kind, time);
  ledger_.with_index([&](BlockIndex& index) { index.remove_before(kind, time); });
}

void Keeper::expire(Nanos keep) {
  const WallTime now = ledger_.packed_until();
  for (const Tier& tier : kTiers) {
    const std::optional<WallTime> before =
        ledger_.with_index([&](const BlockIndex& index) { return index.expiry(tier, now, keep); });
    if (before) remove_before(tier.kind, *before);
  }
  const std::optional<TimeRange> extent = ledger_.extent();
  if (extent && extent->from > attachments_expired_until_) {
    database_.remove_ended_by(BlockKind::blob, extent->from);
    database_.remove_ended_by(BlockKind::events, now - keep);
    attachments_expired_until_ = extent->from;
  }
}

void Keeper::keep_within(std::uint64_t max_bytes) {
  const std::uint64_t log_bytes = std::min(max_bytes / 16, kMostLogBytes);
  // The rest is for the log, and for what the next round adds before it gets here.
  const std::uint64_t budget = max_bytes - 3 * log_bytes;
  std::uint64_t used = database_.used_bytes();
  std::uint64_t evictions = 0;
  for (; used > budget && evict(used - budget + budget / 100); ++evictions) {
    used = database_.used_bytes();
  }
  database_.fit(budget, log_bytes);
  const std::lock_guard lock(mutex_);
  shared_.disk_bytes = used;
  shared_.evictions += evictions;
}

bool Keeper::evict(std::uint64_t bytes) {
  const std::map<BlockKind, std::uint64_t> sizes = database_.bytes_by_kind();
  const auto pressure = [&](const auto& size) {
    const BlockKind kind = size.first;
    // A block that is not rolled up yet is the only copy of recent time, so it holds out longer.
    const bool only_copy =
        kind < kTiers.back().kind &&
        ledger_.with_index([&](const BlockIndex& index) { return !index.oldest_has_parent(kind); });
    return static_cast<double>(size.second) / (only_copy ? 4 : share_of_cap(kind));
  };
  const auto fullest =
      std::max_element(sizes.begin(), sizes.end(),
                       [&](const auto& a, const auto& b) { return pressure(a) < pressure(b); });
  if (fullest == sizes.end()) return false;
  const BlockKind kind = fullest->first;
  // In small steps, since another kind may soon be the fullest.
  bytes = std::min(bytes, fullest->second / 8);
  if (!holds_windows(kind)) {
    database_.remove_oldest(kind, bytes);
    return true;
  }
  const std::optional<WallTime> before =
      ledger_.with_index([&](const BlockIndex& index) { return index.eviction(kind, bytes); });
  if (before) remove_before(kind, *before);
  return before.has_value();
}

void Keeper::reconfigure(const StoreOptions& options) {
  const std::lock_guard lock(mutex_);
  shared_.keep = options.keep;
  shared_.max_bytes = options.max_bytes;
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
