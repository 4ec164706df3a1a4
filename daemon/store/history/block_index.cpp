#include "daemon/store/history/block_index.h"

#include <algorithm>
#include <iterator>

namespace kheat {
namespace {

// A scan of up to this many rows is quick, and gets every detail that is kept. Beyond that, it
// reads roll-ups, and then summaries, if they have what it needs.
constexpr std::uint64_t kRowsBeforeRollups = 1'000'000;
constexpr std::uint64_t kRowsBeforeSummaries = 100'000;
// Fetching a block and its names costs about as much as this many rows.
constexpr std::uint64_t kRowsPerFetch = 200;

constexpr Nanos kShortestLeap = kDay;

template <typename Entries>
auto first_starting_at(Entries& entries, WallTime time) {
  return std::partition_point(entries.begin(), entries.end(),
                              [&](const IndexEntry& entry) { return entry.span.from < time; });
}

template <typename Entries>
const IndexEntry* entry_around(const Entries& entries, WallTime time) {
  auto after = first_starting_at(entries, time + 1ns);
  if (after == entries.begin()) return nullptr;
  return (--after)->span.to > time ? &*after : nullptr;
}

bool starts_earlier(const IndexEntry& a, const IndexEntry& b) { return a.span.from < b.span.from; }

std::uint64_t rows_to_read(const std::vector<IndexEntry>& blocks) {
  std::uint64_t rows = 0;
  for (const IndexEntry& block : blocks) rows += block.rows + kRowsPerFetch;
  return rows;
}

bool satisfies(const Resolution& resolution, const Needs& needs) {
  return (resolution.threads || !needs.threads) && (resolution.cpus || !needs.cpus) &&
         (resolution.pids || !needs.pids) && (needs.step == 0ns || resolution.window <= needs.step);
}

}  // namespace

IndexEntry index_entry_of(const PackedBlock& block) {
  const BlockHeader header = read_header(block.data);
  return {header.kind, header.span, header.entries,
          static_cast<std::uint32_t>(block.data.size() + block.summary.size())};
}

void BlockIndex::add(const IndexEntry& entry) {
  remove(entry);
  Entries& entries = tiers_.at(tier_number(entry.kind));
  entries.insert(first_starting_at(entries, entry.span.from), entry);
}

bool BlockIndex::remove(const IndexEntry& entry) {
  if (!contains(entry)) return false;
  Entries& entries = tiers_.at(tier_number(entry.kind));
  entries.erase(first_starting_at(entries, entry.span.from));
  return true;
}

std::optional<TimeRange> BlockIndex::remove_before(BlockKind kind, WallTime time) {
  Entries& entries = tiers_.at(tier_number(kind));
  std::optional<TimeRange> lost;
  for (; !entries.empty() && entries.front().span.from < time; entries.pop_front()) {
    const IndexEntry& entry = entries.front();
    if (parent_of(entry) != nullptr || has_children(entry)) continue;
    lost = TimeRange{lost.value_or(entry.span).from, entry.span.to};
  }
  return lost;
}

void BlockIndex::redate(const Redating& redating) {
  for (Entries& entries : tiers_) {
    for (IndexEntry& entry : entries) entry.span = redating(entry.span);
  }
}

std::size_t BlockIndex::size() const {
  std::size_t blocks = 0;
  for (const Entries& entries : tiers_) blocks += entries.size();
  return blocks;
}

std::optional<TimeRange> BlockIndex::extent() const {
  std::optional<TimeRange> whole;
  for (const Entries& entries : tiers_) {
    if (entries.empty()) continue;
    const TimeRange tier{entries.front().span.from, entries.back().span.to};
    whole =
        whole ? TimeRange{std::min(whole->from, tier.from), std::max(whole->to, tier.to)} : tier;
  }
  return whole;
}

bool BlockIndex::contains(const IndexEntry& entry) const {
  const Entries& entries = tiers_.at(tier_number(entry.kind));
  const auto at = first_starting_at(entries, entry.span.from);
  return at != entries.end() && at->span.from == entry.span.from;
}

bool BlockIndex::has_block_spanning(TimeRange span) const {
  return std::any_of(tiers_.begin(), tiers_.end(), [&](const Entries& entries) {
    const IndexEntry* entry = entry_around(entries, span.from);
    return entry != nullptr && entry->span == span;
  });
}

bool BlockIndex::has_children(const IndexEntry& entry) const {
  if (entry.kind == BlockKind::seconds) return false;
  const Entries& finer = tiers_.at(tier_number(entry.kind) - 1);
  const auto child = first_starting_at(finer, entry.span.from);
  return child != finer.end() && child->span.from < entry.span.to;
}

const IndexEntry* BlockIndex::parent_of(const IndexEntry& entry) const {
  const std::size_t coarser = tier_number(entry.kind) + 1;
  return coarser < tiers_.size() ? entry_around(tiers_.at(coarser), entry.span.from) : nullptr;
}

bool BlockIndex::parent_stands_in_for(const IndexEntry& entry) const {
  const IndexEntry* parent = parent_of(entry);
  return parent != nullptr && !has_children(*parent);
}

bool BlockIndex::oldest_has_parent(BlockKind kind) const {
  const Entries& entries = tiers_.at(tier_number(kind));
  return !entries.empty() && parent_of(entries.front()) != nullptr;
}

// Chooses blocks that cover the range, coarsest first. It takes a block that has no children, or
// that lies wholly in the range and is of tier `coarsest` or finer.
std::vector<IndexEntry> BlockIndex::cover(TimeRange range, std::size_t coarsest) const {
  std::vector<IndexEntry> chosen;
  for (std::size_t tier = tiers_.size(); tier-- > 0;) {
    const Entries& entries = tiers_.at(tier);
    std::vector<IndexEntry> more;
    auto at = std::partition_point(entries.begin(), entries.end(), [&](const IndexEntry& entry) {
      return entry.span.to <= range.from;
    });
    for (; at != entries.end() && at->span.from < range.to; ++at) {
      if (entry_around(chosen, at->span.from) != nullptr) continue;
      const bool inside = at->span.from >= range.from && at->span.to <= range.to;
      if ((inside && tier <= coarsest) || !has_children(*at)) more.push_back(*at);
    }
    const auto middle = chosen.insert(chosen.end(), more.begin(), more.end());
    std::inplace_merge(chosen.begin(), middle, chosen.end(), starts_earlier);
  }
  return chosen;
}

ScanPlan BlockIndex::plan(TimeRange range, const Needs& needs) const {
  const bool summaries_will_do = needs.samples && !needs.tables && !needs.functions &&
                                 !needs.processes && !needs.pids && !needs.threads && !needs.cpus;
  const std::uint64_t budget =
      summaries_will_do || needs.rough ? kRowsBeforeSummaries : kRowsBeforeRollups;
  ScanPlan plan{.blocks = cover(range, 0)};
  const bool wants_coarsest = needs.rough && needs.step > 0ns;
  for (std::size_t tier = 1;
       tier < kTiers.size() && (wants_coarsest || rows_to_read(plan.blocks) > budget) &&
       satisfies(kTiers.at(tier).resolution, needs);
       ++tier) {
    plan.blocks = cover(range, tier);
  }
  plan.summaries = summaries_will_do && (wants_coarsest || rows_to_read(plan.blocks) > budget);
  return plan;
}

Resolution BlockIndex::resolution(TimeRange range) const {
  BlockKind coarsest = BlockKind::seconds;
  for (const IndexEntry& block : cover(range, 0)) coarsest = std::max(coarsest, block.kind);
  return kTiers.at(tier_number(coarsest)).resolution;
}

std::vector<IndexEntry> BlockIndex::awaiting_rollup(const Tier& into, WallTime from,
                                                    WallTime now) const {
  const Entries& finer = tiers_.at(tier_number(into.kind) - 1);
  const auto is_orphan = [&](const IndexEntry& entry) { return parent_of(entry) == nullptr; };
  auto at = std::find_if(first_starting_at(finer, from), finer.end(), is_orphan);
  std::vector<IndexEntry> children;
  if (at == finer.end()) return children;
  const WallTime end = round_down(at->span.from, into.resolution.window) + into.resolution.window;
  for (; end <= now && at != finer.end() && at->span.from < end && is_orphan(*at); ++at) {
    children.push_back(*at);
  }
  return children;
}

std::optional<TimeRange> BlockIndex::leap_around(WallTime time) const {
  constexpr TimeRange kUnbounded{WallTime::min(), WallTime::max()};
  TimeRange gap = kUnbounded;
  for (const Entries& entries : tiers_) {
    const auto after = first_starting_at(entries, time + 1ns);
    if (after != entries.end()) gap.to = std::min(gap.to, after->span.from);
    if (after != entries.begin()) gap.from = std::max(gap.from, std::prev(after)->span.to);
  }
  if (gap.from == kUnbounded.from || gap.to == kUnbounded.to) return std::nullopt;
  if (gap.from > time || gap.to - gap.from <= kShortestLeap) return std::nullopt;
  return gap;
}

std::vector<TimeRange> BlockIndex::holes(WallTime from, Nanos shortest) const {
  std::vector<IndexEntry> all;
  for (const Entries& entries : tiers_) {
    const auto middle = all.insert(all.end(), entries.begin(), entries.end());
    std::inplace_merge(all.begin(), middle, all.end(), starts_earlier);
  }
  std::vector<TimeRange> found;
  WallTime reached = all.empty() ? WallTime{} : all.front().span.from;
  for (const IndexEntry& entry : all) {
    if (entry.span.from > from && entry.span.from - reached >= shortest) {
      found.push_back({reached, entry.span.from});
    }
    reached = std::max(reached, entry.span.to);
  }
  return found;
}

std::optional<WallTime> BlockIndex::expiry(const Tier& tier, WallTime now, Nanos keep) const {
  std::optional<WallTime> before;
  for (const IndexEntry& entry : tiers_.at(tier_number(tier.kind))) {
    const IndexEntry* parent = parent_of(entry);
    const bool replaced = parent != nullptr && parent->span.to <= now - tier.life;
    if (!replaced && entry.span.to > now - keep) break;
    before = entry.span.from + 1ns;
  }
  return before;
}

std::optional<WallTime> BlockIndex::eviction(BlockKind kind, std::uint64_t bytes) const {
  std::optional<WallTime> before;
  std::uint64_t freed = 0;
  for (const IndexEntry& entry : tiers_.at(tier_number(kind))) {
    if (before && freed >= bytes && entry.span.from >= *before) break;
    const IndexEntry* parent = parent_of(entry);
    before = parent != nullptr ? parent->span.to : entry.span.from + 1ns;
    freed += entry.bytes;
  }
  return before;
}

}  // namespace kheat
