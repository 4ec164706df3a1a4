#include "daemon/store/history/reader.h"

#include "daemon/base/log.h"
#include "daemon/store/event_list.h"
#include "daemon/store/format/note_codec.h"
#include "daemon/store/format/window_codec.h"

namespace kheat {
namespace {

// A sound block can still be the wrong one, where the database's own structure is damaged.
OpenBlock open_expected(std::string_view bytes, BlockKind kind, std::uint64_t key) {
  OpenBlock block = open_block(bytes);
  if (block.header.kind != kind || block.header.key != key) throw DamagedBlock("it is misplaced");
  return block;
}

std::vector<Window> read_stored(Ledger& ledger, const Database& database, const IndexEntry& entry,
                                bool summary, const WantedWindows& wanted) {
  std::string cause;
  try {
    const std::optional<std::string> bytes = database.read(entry.kind, entry.span.from, summary);
    // It expired while the scan was on its way here.
    if (!bytes) return {};
    return decode_windows(open_expected(*bytes, entry.kind, entry.span.from), wanted);
  } catch (const DamagedBlock& damage) {
    cause = damage.cause();
  } catch (const sqlite::Failure& failure) {
    if (!failure.damaged()) throw;
    cause = failure.cause();
  }
  if (summary) return read_stored(ledger, database, entry, false, wanted);
  ledger.damaged(entry, cause);
  return {};
}

std::vector<Window> read_planned(Ledger& ledger, const Database& database,
                                 const Ledger::Snapshot& snapshot, std::size_t step,
                                 const WantedWindows& wanted) {
  const bool summary = snapshot.plan.summaries;
  if (const PackedBlockPtr& held = snapshot.held[step]) {
    return decode_windows(
        open_block(summary && !held->summary.empty() ? held->summary : held->data), wanted);
  }
  try {
    return read_stored(ledger, database, snapshot.plan.blocks[step], summary, wanted);
  } catch (const sqlite::Failure& failure) {
    log::warning("cannot read a block of history: {}", failure.cause());
    return {};
  }
}

// Visits what one snapshot holds. If a block turns out to be gone, damaged or expired, it returns
// the rest of the range, for which another tier may now answer.
std::optional<TimeRange> scan_snapshot(Ledger& ledger, const Database& database, TimeRange range,
                                       const Needs& needs, const Archive::Visit& visit) {
  const Ledger::Snapshot snapshot = ledger.snapshot(range, needs);
  for (std::size_t step = 0; step < snapshot.plan.blocks.size(); ++step) {
    const IndexEntry& entry = snapshot.plan.blocks[step];
    std::vector<Window> windows =
        read_planned(ledger, database, snapshot, step, {range, needs.samples});
    const auto is_gone = [&](const BlockIndex& index) { return !index.contains(entry); };
    if (windows.empty() && !snapshot.held[step] && ledger.with_index(is_gone)) {
      return TimeRange{std::max(range.from, entry.span.from), range.to};
    }
    for (Window& window : windows) {
      if (window.start >= snapshot.blocks_until) break;
      if (!visit(std::make_shared<const Window>(std::move(window)))) return std::nullopt;
    }
  }
  for (const WindowPtr& window : snapshot.windows) {
    if (!visit(window)) break;
  }
  return std::nullopt;
}

}  // namespace

void scan_history(Ledger& ledger, const Database& database, TimeRange range, const Needs& needs,
                  const Archive::Visit& visit) {
  WallTime reached = 0;
  const Archive::Visit visit_once = [&](const WindowPtr& window) {
    if (window->start < reached) return true;
    reached = window->end;
    return visit(window);
  };
  for (std::optional<TimeRange> rest = range; rest;) {
    rest = scan_snapshot(ledger, database, *rest, needs, visit_once);
  }
}

std::vector<Event> read_history_events(Ledger& ledger, const Database& database, TimeRange range) {
  Ledger::EventSnapshot snapshot = ledger.events(range);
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
      } catch (const DamagedBlock& damage) {
        return note_loss(damage);
      }
    });
  } catch (const sqlite::Failure& failure) {
    note_loss(failure);
  }
  return list.finish();
}

std::optional<std::string> read_history_blob(Ledger& ledger, const Database& database, BlobId id) {
  if (std::optional<std::string> held = ledger.blob(id)) return held;
  try {
    const std::optional<std::string> bytes = database.read(BlockKind::blob, id, false);
    if (bytes) return decode_blob(open_expected(*bytes, BlockKind::blob, id));
  } catch (const DamagedBlock&) {
    ledger.damaged({BlockKind::blob, id});
  } catch (const sqlite::Failure& failure) {
    log::warning("cannot read machine code from history: {}", failure.cause());
  }
  return std::nullopt;
}

std::vector<Window> read_history_block(Ledger& ledger, const Database& database,
                                       const IndexEntry& entry) {
  return read_stored(ledger, database, entry, false, {});
}

}  // namespace kheat
