#include "daemon/store/history/retention.h"

#include <algorithm>

namespace kheat {
namespace {

constexpr std::uint64_t kMostWalBytes = 16U << 20U;
constexpr std::uint64_t kMostSqliteWalBytes = 2U << 20U;

// A hole in history may be a leap of the clock that will be taken back, so for this long after its
// end, it does not count towards the age of older blocks. The shortest such hole is a little less
// than the hour that a wrong time zone makes.
constexpr Nanos kHoleDoubtedFor = kHour;
constexpr Nanos kShortestDoubtedHole = 50 * kMinute;
// Few machines are off for this long, so such a hole never counts towards `keep`.
constexpr Nanos kIncredibleHole = 365 * kDay;

std::uint64_t sqlite_wal_bytes_within(std::uint64_t max_bytes) {
  return std::min(max_bytes / 16, kMostSqliteWalBytes);
}

// When history outgrows its cap, the kind that is furthest over its share gives way. Until then any
// kind may use what the others do not.
double share_of_cap(BlockKind kind) {
  if (kind == BlockKind::seconds) return 0.4;
  return holds_windows(kind) ? 0.25 : 0.05;
}

}  // namespace

std::uint64_t wal_bytes_within(std::uint64_t max_bytes) {
  return std::min(max_bytes / 32, kMostWalBytes);
}

// The rest is for SQLite's WAL and history's write-ahead log, and for what they add between two
// evictions.
std::uint64_t database_bytes_within(std::uint64_t max_bytes) {
  return max_bytes - 3 * sqlite_wal_bytes_within(max_bytes) - 2 * wal_bytes_within(max_bytes);
}

// The index goes first, so that a scan which misses a block knows to look for its parent.
void Retention::remove_before(BlockKind kind, WallTime time, Bound bound) {
  const std::optional<TimeRange> lost =
      cache_.with_index([&](BlockIndex& index) { return index.remove_before(kind, time); });
  limits_.note_deleted(bound, lost);
  database_.remove_keys_before(kind, time);
}

void Retention::expire(Nanos keep) {
  const WallTime newest = cache_.packed_until();
  const WallTime clock = newest - cache_.clock_lead().lead;
  const Nanos shortest = std::clamp(keep / 10, kMinute, kShortestDoubtedHole);
  WallTime now = newest;
  for (const TimeRange hole : cache_.with_index(
           [&](const BlockIndex& index) { return index.holes(WallTime{}, shortest); })) {
    const Nanos length = hole.to - hole.from;
    if (hole.to > clock - kHoleDoubtedFor) {
      now -= length;
    } else if (length > std::max(kIncredibleHole, keep)) {
      keep += length;
    }
  }
  if (now <= WallTime{}) return;
  for (const Tier& tier : kTiers) {
    const std::optional<WallTime> before =
        cache_.with_index([&](const BlockIndex& index) { return index.expiry(tier, now, keep); });
    if (before) remove_before(tier.kind, *before, Bound::history_keep);
  }
  const std::optional<TimeRange> extent = cache_.extent();
  if (extent && extent->from > attachments_expired_until_) {
    database_.remove_ended_by(BlockKind::blob, extent->from);
    database_.remove_ended_by(BlockKind::events, now - keep);
    attachments_expired_until_ = extent->from;
  }
}

Retention::Fitted Retention::keep_within(std::uint64_t max_bytes) {
  const std::uint64_t budget = database_bytes_within(max_bytes);
  Fitted fitted{.bytes = database_.used_bytes()};
  for (; fitted.bytes > budget && evict(fitted.bytes - budget + budget / 100); ++fitted.evictions) {
    fitted.bytes = database_.used_bytes();
  }
  database_.fit(budget, sqlite_wal_bytes_within(max_bytes));
  return fitted;
}

bool Retention::evict(std::uint64_t bytes) {
  const std::map<BlockKind, std::uint64_t> sizes = database_.bytes_by_kind();
  const auto pressure = [&](const auto& size) {
    const BlockKind kind = size.first;
    // A block that is not rolled up yet is the only copy of recent time, so it holds out longer.
    const bool only_copy =
        kind < kTiers.back().kind &&
        cache_.with_index([&](const BlockIndex& index) { return !index.oldest_has_parent(kind); });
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
    const WallTime until = database_.remove_oldest(kind, bytes);
    if (kind == BlockKind::events) limits_.note_events_evicted(until);
    return true;
  }
  const std::optional<WallTime> before =
      cache_.with_index([&](const BlockIndex& index) { return index.eviction(kind, bytes); });
  if (before) remove_before(kind, *before, Bound::history_size);
  return before.has_value();
}

}  // namespace kheat
