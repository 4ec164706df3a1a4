#include "daemon/store/history/reader.h"

#include <algorithm>
#include <deque>
#include <exception>

#include "daemon/base/log.h"
#include "daemon/store/event_list.h"
#include "daemon/store/format/metadata_codec.h"
#include "daemon/store/format/window_codec.h"

namespace kheat {
namespace {

// A sound block can still be the wrong one, where the database's own structure is damaged.
OpenBlock open_expected(std::string_view bytes, BlockKind kind, std::uint64_t key) {
  OpenBlock block = open_block(bytes);
  if (block.header.kind != kind || block.header.key != key) throw DamagedBlock("it is misplaced");
  return block;
}

// A block's bytes as they were at one moment. None: it has expired, or is damaged.
using Fetched = std::optional<std::string>;

Fetched fetch(BlockCache& cache, const Database& database, const IndexEntry& entry, bool summary) {
  try {
    return database.read(entry.kind, ns_of(entry.span.from), summary);
  } catch (const sqlite::Failure& failure) {
    if (!failure.damaged()) throw;
    if (summary) return fetch(cache, database, entry, false);
    cache.damaged(entry, failure.cause());
    return std::nullopt;
  }
}

Fetched fetch_for_scan(BlockCache& cache, const Database& database, const IndexEntry& entry,
                       bool summary) {
  try {
    return fetch(cache, database, entry, summary);
  } catch (const sqlite::Failure& failure) {
    log::warning("cannot read a block of history: {}", failure.cause());
    return std::nullopt;
  }
}

// Decodes the blocks of one scan.
struct BlockDecoder {
  // False if the block is damaged, which may show only after some of its windows were visited.
  bool visit_windows(const IndexEntry& entry, const Fetched& bytes, bool summary,
                     const std::function<bool(Window)>& visit) {
    if (!bytes) return true;
    try {
      decode_each_window(open_expected(*bytes, entry.kind, ns_of(entry.span.from)), wanted,
                         catalogs, visit);
      return true;
    } catch (const DamagedBlock& damage) {
      if (summary) {
        return visit_windows(entry, fetch_for_scan(cache, database, entry, false), false, visit);
      }
      cache.damaged(entry, damage.cause());
      return false;
    }
  }

  BlockCache& cache;
  const Database& database;
  WantedWindows wanted;
  CatalogPool catalogs;
};

// Siblings are the blocks that go into one roll-up. They expire together.
bool are_siblings(const IndexEntry& a, const IndexEntry& b) {
  const std::size_t coarser = tier_number(a.kind) + 1;
  if (a.kind != b.kind || coarser == kTiers.size()) return false;
  const Nanos length = kTiers.at(coarser).resolution.window;
  return round_down(a.span.from, length) == round_down(b.span.from, length);
}

// Visits what one snapshot holds. If a block turns out to be gone, damaged or expired, it returns
// the rest of the range, for which another tier may now answer. Siblings are all fetched before
// the first is visited, since their roll-up cannot answer for only some of them.
std::optional<TimeRange> scan_snapshot(BlockCache& cache, const Database& database, TimeRange range,
                                       const Needs& needs, const Archive::Visit& visit) {
  const BlockCache::Snapshot snapshot = cache.snapshot(range, needs);
  const std::vector<IndexEntry>& blocks = snapshot.plan.blocks;
  const bool summary = snapshot.plan.summaries;
  BlockDecoder decoder{cache, database, {range, needs.samples}};
  const auto is_gone = [&](std::size_t step) {
    return !snapshot.held[step] &&
           cache.with_index([&](const BlockIndex& index) { return !index.contains(blocks[step]); });
  };
  const auto rest_from = [&](std::size_t step) {
    return TimeRange{std::max(range.from, blocks[step].span.from), range.to};
  };
  std::deque<Fetched> ahead;  // of the blocks from `step` on
  for (std::size_t step = 0; step < blocks.size(); ++step, ahead.pop_front()) {
    for (std::size_t next = step + ahead.size();
         next == step || (next < blocks.size() && are_siblings(blocks[step], blocks[next]));
         ++next) {
      if (const PackedBlockPtr& held = snapshot.held[next]) {
        ahead.emplace_back(summary && !held->summary.empty() ? held->summary : held->data);
      } else if (!ahead.emplace_back(fetch_for_scan(cache, database, blocks[next], summary)) &&
                 is_gone(next)) {
        return rest_from(step);
      }
    }
    bool has_windows = false;
    bool stopped = false;
    // The visitor's own failure must not be taken for damage to this block, which would delete it.
    std::exception_ptr failure;
    const auto visit_window = [&](Window window) {
      has_windows = true;
      if (window.start >= snapshot.blocks_until) return false;
      try {
        stopped = !visit(std::make_shared<const Window>(std::move(window)));
      } catch (...) {
        failure = std::current_exception();
      }
      return !stopped && !failure;
    };
    try {
      decoder.visit_windows(blocks[step], ahead.front(), summary, visit_window);
    } catch (const NewerBlock&) {
      cache.met_newer_block();
    }
    if (failure) std::rethrow_exception(failure);
    if (stopped) return std::nullopt;
    // A roll-up cannot stand in for the rest of a block, so damage there leaves this scan a gap.
    if (!has_windows && is_gone(step)) return rest_from(step);
  }
  for (const WindowPtr& window : snapshot.windows) {
    if (!visit(window)) break;
  }
  return std::nullopt;
}

}  // namespace

void scan_history(BlockCache& cache, const Database& database, TimeRange range, const Needs& needs,
                  const Archive::Visit& visit) {
  WallTime reached{};
  const Archive::Visit visit_once = [&](const WindowPtr& window) {
    if (window->start < reached) return true;
    reached = window->end;
    return visit(window);
  };
  for (std::optional<TimeRange> rest = range; rest;) {
    rest = scan_snapshot(cache, database, *rest, needs, visit_once);
  }
}

std::vector<Event> read_history_events(BlockCache& cache, const Database& database,
                                       TimeRange range) {
  BlockCache::EventSnapshot snapshot = cache.events(range);
  EventList list(range);
  bool room = list.add_older(std::move(snapshot.events));
  for (const PackedBlockPtr& block : snapshot.blocks) {
    room = room && list.add_older(decode_events(open_block(block->data)));
  }
  if (!room || !snapshot.on_disk_before) return list.finish();

  const auto note_loss = [&](const Error& error) {
    return list.add_older({{.time = range.from,
                            .name = "some events cannot be read",
                            .details = {{"reason", error.cause()}}}});
  };
  try {
    database.read_events(range, *snapshot.on_disk_before, [&](std::string_view block) {
      try {
        return list.add_older(decode_events(open_block(block)));
      } catch (const Error& unreadable) {
        return note_loss(unreadable);
      }
    });
  } catch (const sqlite::Failure& failure) {
    note_loss(failure);
  }
  return list.finish();
}

std::optional<std::string> read_history_blob(BlockCache& cache, const Database& database,
                                             BlobId id) {
  if (std::optional<std::string> held = cache.blob(id)) return held;
  try {
    const std::optional<std::string> bytes = database.read(BlockKind::blob, id, false);
    if (bytes) return decode_blob(open_expected(*bytes, BlockKind::blob, id));
  } catch (const NewerBlock&) {
    cache.met_newer_block();
  } catch (const DamagedBlock&) {
    cache.damaged({BlockKind::blob, id});
  } catch (const sqlite::Failure& failure) {
    log::warning("cannot read machine code from history: {}", failure.cause());
  }
  return std::nullopt;
}

std::vector<Window> read_history_block(BlockCache& cache, const Database& database,
                                       const IndexEntry& entry) {
  std::vector<Window> windows;
  const auto keep = [&](Window window) {
    windows.push_back(std::move(window));
    return true;
  };
  BlockDecoder decoder{cache, database};
  if (!decoder.visit_windows(entry, fetch(cache, database, entry, false), false, keep)) return {};
  return windows;
}

}  // namespace kheat
