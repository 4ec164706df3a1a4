#include "daemon/store/history/block_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "daemon/base/log.h"
#include "daemon/model/time_ranges.h"
#include "daemon/store/format/limits.h"
#include "daemon/store/format/metadata_codec.h"

namespace kheat {
namespace {

// The last minute is answered without the disk, on all but the largest hosts.
constexpr Nanos kHeldOnceWritten = 70 * kSecond;
constexpr Nanos kHeldUnwritten = 10 * kMinute;
constexpr std::size_t kMostHeldBytes = 64U << 20U;
// Only the largest hosts fill this much with a few seconds. Such a block has too many rows to be
// merged, and a minute of them would take much memory.
constexpr std::size_t kBytesOfDenseBlock = 512U << 10U;
constexpr std::size_t kMostDenseBlocksHeld = 3;
constexpr std::size_t kMostMentions = 100'000;

constexpr const char* kDroppedReason = "history could not be written";

std::size_t held_size(const PackedBlock& block) { return block.data.size() + block.summary.size(); }

bool is_dense(const PackedBlock& block) {
  const BlockHeader header = read_header(block.data);
  return holds_windows(header.kind) && header.span.to - header.span.from <= kBlockLength &&
         block.data.size() >= kBytesOfDenseBlock;
}

BlockKey key_of(const IndexEntry& entry) { return {entry.kind, ns_of(entry.span.from)}; }

constexpr const char* kDamagedReason = "a block of history is damaged";
// Stamps that run this far ahead of the clock take most of a day to fall back in line with it.
constexpr Nanos kLeadWorthReporting = kHour;

std::string why_history_ends(const Leftovers& leftovers) {
  if (!leftovers.write_failure.empty()) {
    return fmt::format("history could not be written ({}), and then kheatd was stopped",
                       leftovers.write_failure);
  }
  return leftovers.found ? "kheatd or the machine stopped abruptly" : "kheatd was not running";
}

}  // namespace

WindowPtr BlockCache::append(Window window) {
  const std::lock_guard lock(mutex_);
  timeline_.place(window);
  recent_.add(std::make_shared<const Window>(std::move(window)));
  return recent_.all().back();
}

Nanos BlockCache::backlog() const {
  const std::lock_guard lock(mutex_);
  return recent_.backlog();
}

bool BlockCache::block_is_due() const {
  const std::lock_guard lock(mutex_);
  return recent_.in_next_block(false) > 0;
}

std::vector<WindowPtr> BlockCache::next_to_pack(bool all) const {
  const std::lock_guard lock(mutex_);
  return recent_.unpacked(recent_.in_next_block(all));
}

void BlockCache::packed(const std::vector<WindowPtr>& windows,
                        const std::vector<PackedBlockPtr>& blocks) {
  const std::lock_guard lock(mutex_);
  recent_.mark_packed(windows.size());
  packed_until_ = windows.back()->end;
  // One window can span hours in which the daemon was stopped.
  for (const WindowPtr& window : windows) packed_for_ += std::min(window->covered, kMinute);
  if (packed_until_ - mentions_since_ >= kMentionLasts || mentions_noted_.size() > kMostMentions) {
    mentions_noted_.clear();
    mentions_since_ = packed_until_;
  }
  for (const PackedBlockPtr& block : blocks) {
    hold(block);
    for (const BlobId id : block->blobs) mention(id);
  }
  release_old();
}

// Serial numbers follow time, so they keep rising even if the database could not be read.
std::uint64_t BlockCache::next_event_serial() {
  const std::lock_guard lock(mutex_);
  return event_serial_ = std::max<std::uint64_t>(event_serial_ + 1, ns_of(packed_until_));
}

BlockCache::Held& BlockCache::hold(const PackedBlockPtr& block) {
  const BlockHeader header = read_header(block->data);
  const BlockState state = holds_windows(header.kind) ? BlockState::unmerged : BlockState::ready;
  const auto [held, added] = held_.try_emplace(
      {header.kind, header.key}, Held{.block = block, .span = header.span, .state = state});
  held->second.last_used = packed_for_;
  if (added) held_bytes_ += held_size(*block);
  if (holds_windows(header.kind)) index_.add(index_entry_of(*block));
  return held->second;
}

void BlockCache::hold_event(const Event& event) {
  event_serial_ =
      std::max<std::uint64_t>(event_serial_ + 1, ns_of(std::max(packed_until_, event.time)));
  hold(std::make_shared<PackedBlock>(
      PackedBlock{.data = encode_events(event_serial_, {&event, 1})}));
}

void BlockCache::note(const Event& event) {
  const std::lock_guard lock(mutex_);
  hold_event(event);
}

void BlockCache::mention(BlobId id) {
  if (const auto held = held_.find({BlockKind::blob, id}); held != held_.end()) {
    held->second.last_used = packed_for_;
  }
  if (persistent_ && mentions_unwritten_.size() < kMostMentions &&
      mentions_noted_.insert(id).second) {
    mentions_unwritten_.insert(id);
  }
}

BlockCache::HeldBlocks::iterator BlockCache::release(HeldBlocks::iterator held) {
  const BlockKind kind = held->first.first;
  const Held& entry = held->second;
  if (entry.written() && kind == BlockKind::events) {
    disk_events_until_ = std::max(disk_events_until_, entry.span.to);
  }
  if (!entry.written() && holds_windows(kind)) {
    index_.remove({kind, entry.span});
    if (persistent_) dropped_ = TimeRange{dropped_.value_or(entry.span).from, entry.span.to};
  }
  if (!entry.written() && persistent_) ++dropped_blocks_;
  held_bytes_ -= held_size(*entry.block);
  return held_.erase(held);
}

void BlockCache::release_old() {
  const auto release_unused_for = [&](Nanos written, Nanos unwritten) {
    for (auto held = held_.begin(); held != held_.end();) {
      const Nanos age = packed_for_ - held->second.last_used;
      held = age > (held->second.written() ? written : unwritten) ? release(held) : std::next(held);
    }
  };
  Nanos life = kHeldUnwritten;
  release_unused_for(kHeldOnceWritten, life);
  while (held_bytes_ > kMostHeldBytes && life > 0ns) {
    life -= kBlockLength;
    release_unused_for(0ns, life);
  }
}

std::vector<PackedBlockPtr> BlockCache::take_for_wal() {
  const std::lock_guard lock(mutex_);
  std::vector<PackedBlockPtr> blocks;
  for (auto& [key, held] : held_) {
    if (!std::exchange(held.in_wal, true) && !held.written()) blocks.push_back(held.block);
  }
  return blocks;
}

std::vector<PackedBlockPtr> BlockCache::unmerged() const {
  const std::lock_guard lock(mutex_);
  std::vector<PackedBlockPtr> blocks;
  for (const auto& [key, held] : held_) {
    if (held.state == BlockState::unmerged) blocks.push_back(held.block);
  }
  return blocks;
}

bool BlockCache::wants_early_write() const {
  const std::lock_guard lock(mutex_);
  const auto waits = [](const auto& held) {
    return held.second.state == BlockState::unmerged && is_dense(*held.second.block);
  };
  return std::cmp_greater_equal(std::ranges::count_if(held_, waits), kMostDenseBlocksHeld);
}

void BlockCache::merged(const std::vector<PackedBlockPtr>& before,
                        const std::vector<PackedBlockPtr>& after) {
  const std::lock_guard lock(mutex_);
  std::map<WallTime, Nanos> last_used;  // by end, which a merged block shares with its last part
  for (const PackedBlockPtr& block : before) {
    const IndexEntry entry = index_entry_of(*block);
    const auto held = held_.find(key_of(entry));
    if (held == held_.end()) continue;
    last_used[entry.span.to] = held->second.last_used;
    index_.remove(entry);
    held_bytes_ -= held_size(*block);
    held_.erase(held);
  }
  for (const PackedBlockPtr& block : after) {
    Held& held = hold(block);
    held.state = BlockState::ready;
    held.last_used = last_used[held.span.to];
  }
}

BlockCache::Unwritten BlockCache::unwritten(std::size_t bytes) const {
  const std::lock_guard lock(mutex_);
  Unwritten batch{.mentioned = {mentions_unwritten_.begin(), mentions_unwritten_.end()}};
  std::size_t size = 0;
  for (auto held = held_.begin(); held != held_.end() && size < bytes; ++held) {
    if (held->second.state != BlockState::ready) continue;
    batch.blocks.push_back(held->second.block);
    size += held_size(*held->second.block);
  }
  return batch;
}

void BlockCache::written(const Unwritten& batch) {
  const std::lock_guard lock(mutex_);
  for (const BlobId id : batch.mentioned) mentions_unwritten_.erase(id);
  for (const PackedBlockPtr& block : batch.blocks) {
    const BlockHeader header = read_header(block->data);
    if (holds_windows(header.kind)) index_.add(index_entry_of(*block));
    const auto held = held_.find({header.kind, header.key});
    if (held != held_.end()) {
      held->second.state = BlockState::written;
      if (header.kind == BlockKind::blob || is_dense(*block)) release(held);
    } else if (header.kind == BlockKind::events) {
      disk_events_until_ = std::max(disk_events_until_, header.span.to);
    }
  }
  if (dropped_) hold_event(gap_event(*std::exchange(dropped_, std::nullopt), kDroppedReason));
}

void BlockCache::adopt(const DatabaseContents& contents, const Leftovers& leftovers,
                       WallTime clock) {
  const std::lock_guard lock(mutex_);
  index_ = {};
  damage_.clear_warning();
  for (const IndexEntry& entry : contents.windows) index_.add(entry);
  event_serial_ = std::max(event_serial_, contents.last_event_serial);
  disk_events_until_ = contents.events_until;
  hold_leftovers(leftovers);
  if (const auto whole = index_.extent()) {
    timeline_.resume(whole->to, clock, why_history_ends(leftovers));
  }
  for (auto& [key, held] : held_) {
    if (held.written()) held.state = BlockState::ready;
    if (holds_windows(key.first)) index_.add(index_entry_of(*held.block));
  }
}

// A crash can come after the database got a block and before the write-ahead log was emptied, so
// windows that the database already has are skipped.
void BlockCache::hold_leftovers(const Leftovers& leftovers) {
  const WallTime stored_until = index_.extent().value_or(TimeRange{}).to;
  for (const PackedBlockPtr& block : leftovers.blocks) {
    const BlockHeader header = read_header(block->data);
    if (header.kind == BlockKind::events) event_serial_ = std::max(event_serial_, header.key);
    if (holds_windows(header.kind)) {
      if (header.span.from < stored_until) continue;
      packed_until_ = std::max(packed_until_, header.span.to);
    }
    // It is not merged, since that would drop any column that a later release has put in it.
    hold(block).state = BlockState::ready;
  }
  for (const TimeRange hole : leftovers.holes) {
    if (hole.from < stored_until) continue;
    damage_.add_in_wal();
    hold_event(gap_event(hole, kDamagedReason));
  }
}

void BlockCache::damaged(const IndexEntry& entry, const std::string& cause) {
  const std::lock_guard lock(mutex_);
  if (!index_.remove(entry)) return;
  log::warning("the block of history at {} is damaged: {}", format_rfc3339(entry.span.from), cause);
  damage_.add(key_of(entry), packed_for_);
  if (index_.has_children(entry)) return;
  if (!index_.parent_stands_in_for(entry)) return hold_event(gap_event(entry.span, kDamagedReason));
  hold_event({.time = entry.span.from,
              .name = "coarser history stands in",
              .duration = entry.span.to - entry.span.from,
              .details = {{"reason", kDamagedReason}}});
}

void BlockCache::damaged(BlockKey block) {
  const std::lock_guard lock(mutex_);
  if (!damage_.is_pending(block)) damage_.add(block, packed_for_);
}

bool BlockCache::has_damaged() const {
  const std::lock_guard lock(mutex_);
  return damage_.has_pending();
}

bool BlockCache::is_mended(const Event& event) const {
  const auto reason = event.details.find("reason");
  if (event.kind != EventKind::gap || reason == event.details.end() ||
      reason->second != kDamagedReason) {
    return false;
  }
  const std::lock_guard lock(mutex_);
  return index_.has_block_spanning(span_of(event));
}

std::vector<BlockKey> BlockCache::take_damaged() {
  const std::lock_guard lock(mutex_);
  return damage_.take_pending();
}

WallTime BlockCache::packed_until() const {
  const std::lock_guard lock(mutex_);
  return packed_until_;
}

Nanos BlockCache::packed_for() const {
  const std::lock_guard lock(mutex_);
  return packed_for_;
}

std::optional<TimeRange> BlockCache::unwritten_span() const {
  const std::lock_guard lock(mutex_);
  std::optional<TimeRange> span = dropped_;
  for (const auto& [key, held] : held_) {
    if (key.first != BlockKind::seconds || held.written()) continue;
    span = TimeRange{span.value_or(held.span).from, held.span.to};
  }
  return span;
}

ClockLead BlockCache::clock_lead() const {
  const std::lock_guard lock(mutex_);
  return timeline_.clock_lead();
}

std::optional<Redating> BlockCache::due_redating() const {
  const std::lock_guard lock(mutex_);
  const ClockLead clock = timeline_.clock_lead();
  if (clock.lead < kShortestRedating) return std::nullopt;
  return plan_redating(index_.holes(clock.end - clock.lead, kShortestRedating), clock);
}

void BlockCache::redate(const Redating& redating) {
  const std::lock_guard lock(mutex_);
  timeline_.redate(redating);
  index_.redate(redating);
  redate_held(redating);
  RecentWindows recent;
  for (const WindowPtr& window : recent_.all()) {
    recent.add(std::make_shared<const Window>(redated(*window, redating)));
  }
  recent.mark_packed(recent_.all().size() - recent_.unpacked().size());
  recent_ = std::move(recent);
  packed_until_ = redating(packed_until_);
  mentions_since_ = redating(mentions_since_);
  disk_events_until_ = redating(disk_events_until_);
  if (dropped_) dropped_ = redating(*dropped_);
  hold_event({.time = redating(redating.hole.to),
              .name = "history redated",
              .details = {{"by", format_duration(redating.by)},
                          {"reason", "the clock was ahead from here on, and has come back"}}});
}

// Written blocks are released, since the database already has them under their new times.
void BlockCache::redate_held(const Redating& redating) {
  std::vector<std::pair<PackedBlockPtr, Nanos>> moved;  // and when each was last used
  for (auto held = held_.begin(); held != held_.end();) {
    const Held& entry = held->second;
    if (entry.written()) {
      held = release(held);
    } else if (entry.span.to > redating.hole.from) {
      moved.emplace_back(redated(*entry.block, redating), entry.last_used);
      held_bytes_ -= held_size(*entry.block);
      held = held_.erase(held);
    } else {
      ++held;
    }
  }
  for (const auto& [block, last_used] : moved) {
    if (block) hold(block).last_used = last_used;
  }
}

TimeRange BlockCache::before_recent(TimeRange range) const {
  if (!recent_.all().empty()) range.to = std::min(range.to, recent_.all().front()->start);
  return range;
}

BlockCache::Snapshot BlockCache::snapshot(TimeRange range, const Needs& needs) const {
  const std::lock_guard lock(mutex_);
  const TimeRange older = before_recent(range);
  Snapshot snapshot{.blocks_until = older.to};
  if (older.from < older.to) snapshot.plan = index_.plan(older, needs);
  for (const IndexEntry& entry : snapshot.plan.blocks) {
    const auto held = held_.find(key_of(entry));
    snapshot.held.push_back(held == held_.end() ? nullptr : held->second.block);
  }
  std::copy_if(recent_.all().begin(), recent_.all().end(), std::back_inserter(snapshot.windows),
               [&](const WindowPtr& window) { return belongs_to(*window, range); });
  return snapshot;
}

BlockCache::EventSnapshot BlockCache::events(TimeRange range) const {
  const std::lock_guard lock(mutex_);
  EventSnapshot snapshot;
  if (dropped_) snapshot.events.push_back(gap_event(*dropped_, kDroppedReason));
  for (const WindowPtr& window : recent_.unpacked()) {
    snapshot.events.insert(snapshot.events.end(), window->events.begin(), window->events.end());
  }
  std::uint64_t first_serial = event_serial_ + 1;
  const auto end = held_.lower_bound({BlockKind::blob, 0});
  for (auto held = held_.lower_bound({BlockKind::events, 0}); held != end; ++held) {
    first_serial = std::min(first_serial, held->first.second);
    if (overlap(held->second.span, range)) snapshot.blocks.push_back(held->second.block);
  }
  std::reverse(snapshot.blocks.begin(), snapshot.blocks.end());
  if (range.from < disk_events_until_) snapshot.on_disk_before = first_serial;
  return snapshot;
}

std::optional<TimeRange> BlockCache::extent() const {
  const std::lock_guard lock(mutex_);
  const std::optional<TimeRange> blocks = index_.extent();
  if (recent_.all().empty()) return blocks;
  const WallTime from = recent_.all().front()->start;
  return TimeRange{blocks ? std::min(blocks->from, from) : from, recent_.all().back()->end};
}

Resolution BlockCache::resolution(TimeRange range) const {
  const std::lock_guard lock(mutex_);
  const TimeRange older = before_recent(range);
  return older.from < older.to ? index_.resolution(older) : Resolution{};
}

std::optional<std::string> BlockCache::blob(BlobId id) const {
  const std::lock_guard lock(mutex_);
  for (const WindowPtr& window : recent_.all()) {
    for (const Blob& blob : window->blobs) {
      if (blob.id == id) return blob.content;
    }
  }
  const auto held = held_.find({BlockKind::blob, id});
  if (held == held_.end()) return std::nullopt;
  return decode_blob(open_block(held->second.block->data));
}

WallTime BlockCache::stamp_for(WallTime clock) const {
  const std::lock_guard lock(mutex_);
  const Nanos lead = timeline_.lead();
  if (lead > 0ns && !recent_.all().empty()) {
    // If the clock leapt ahead and came back, times before the leap need no correction.
    const auto leap = index_.leap_around(recent_.all().back()->end - lead);
    if (leap && clock <= leap->from) return clock;
  }
  return std::min(clock, limits::kLatestTime - lead) + lead;
}

void BlockCache::report(Health& health) const {
  const std::lock_guard lock(mutex_);
  std::uint64_t unwritten = 0;
  for (const auto& [key, held] : held_) {
    if (persistent_ && !held.written() && !held.in_wal) ++unwritten;
  }
  health.counters["history.blocks"] = index_.size();
  health.counters["history.memory_bytes"] = held_bytes_;
  health.counters["history.unwritten_blocks"] = unwritten;
  health.counters["history.dropped_blocks"] = dropped_blocks_;
  health.counters["history.ms_ahead_of_clock"] = timeline_.lead() / kMillisecond;
  damage_.report(health, packed_for_);
  if (met_newer_) {
    health.problems.emplace_back(
        "Some of history is in a newer format than this kheat reads. It is kept, and shows as "
        "gaps. Upgrade kheat.");
  }
  if (timeline_.lead() >= kLeadWorthReporting) {
    health.problems.push_back(fmt::format(
        "The clock reads {} earlier than history does, so new samples are dated that far ahead. "
        "Set the clock. If it is right, wait an hour; if this stays, stop kheatd and move "
        "history.db away.",
        format_duration(timeline_.lead())));
  }
}

}  // namespace kheat
