#include "daemon/store/history/retention.h"

#include <algorithm>

namespace kheat {
namespace {

constexpr std::uint64_t kMostJournalBytes = 16U << 20U;
constexpr std::uint64_t kMostLogBytes = 2U << 20U;

// When history outgrows its cap, the kind that is furthest over its share gives way. Until then any
// kind may use what the others do not.
double share_of_cap(BlockKind kind) {
  if (kind == BlockKind::seconds) return 0.4;
  return holds_windows(kind) ? 0.25 : 0.05;
}

}  // namespace

std::uint64_t journal_bytes_within(std::uint64_t max_bytes) {
  return std::min(max_bytes / 32, kMostJournalBytes);
}

// The index goes first, so that a scan which misses a block knows to look for its parent.
void Retention::remove_before(BlockKind kind, WallTime time) {
  ledger_.with_index([&](BlockIndex& index) { index.remove_before(kind, time); });
  database_.remove_keys_before(kind, time);
}

void Retention::expire(Nanos keep) {
  const WallTime now = ledger_.trusted_present();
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

Retention::Fitted Retention::keep_within(std::uint64_t max_bytes) {
  const std::uint64_t log_bytes = std::min(max_bytes / 16, kMostLogBytes);
  // The rest is for the log and the journal, and for what they add before this runs again.
  const std::uint64_t budget = max_bytes - 3 * log_bytes - 2 * journal_bytes_within(max_bytes);
  Fitted fitted{.bytes = database_.used_bytes()};
  for (; fitted.bytes > budget && evict(fitted.bytes - budget + budget / 100); ++fitted.evictions) {
    fitted.bytes = database_.used_bytes();
  }
  database_.fit(budget, log_bytes);
  return fitted;
}

bool Retention::evict(std::uint64_t bytes) {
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

}  // namespace kheat
