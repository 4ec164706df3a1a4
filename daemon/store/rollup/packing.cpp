#include "daemon/store/rollup/packing.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "daemon/store/format/window_codec.h"
#include "daemon/store/rollup/fold.h"

namespace kheat {
namespace {

constexpr std::size_t kSummaryRows = 500;
constexpr std::size_t kMostSums = 4;
// A roll-up works with this many times its final cap, so that early rows are not folded before
// their weight is known.
constexpr std::size_t kWorkingRoom = 2;

// All but the rows, traces and attachments.
Window outside_of(const Window& window) {
  return {.start = window.start,
          .end = window.end,
          .covered = window.covered,
          .event = window.event,
          .frequency = window.frequency,
          .scoped = window.scoped,
          .kernel_hidden = window.kernel_hidden,
          .cpus = window.cpus};
}

Window copy_window(const Window& window, CatalogCopier& copier) {
  Window copy = outside_of(window);
  copy.rows = window.rows;
  for (Row& row : copy.rows) {
    row.stack = copier.stack(row.stack);
    row.thread = copier.thread(row.thread);
    row.charged = copier.image(row.charged);
  }
  copy.traces = window.traces;
  for (TimedTable& table : copy.traces) {
    for (TimedRow& row : table.rows) {
      TimedKey& key = row.key;
      key.what = copier.label(key.what);
      key.subject = copier.label(key.subject);
      key.stack = copier.stack(key.stack);
      key.thread = copier.thread(key.thread);
      key.waker = copier.thread(key.waker);
      key.charged = copier.image(key.charged);
    }
  }
  return copy;
}

void add_tallies(std::vector<CpuTally>& sum, const std::vector<CpuTally>& tallies) {
  for (const CpuTally& tally : tallies) {
    const auto at = std::partition_point(
        sum.begin(), sum.end(), [&](const CpuTally& other) { return other.cpu < tally.cpu; });
    if (at != sum.end() && at->cpu == tally.cpu) {
      *at += tally;
    } else {
      sum.insert(at, tally);
    }
  }
}

void add_trace(std::vector<TimedTable>& sum, TimedTable table) {
  const auto at = std::find_if(sum.begin(), sum.end(),
                               [&](const TimedTable& other) { return other.trace == table.trace; });
  if (at == sum.end()) {
    sum.push_back(std::move(table));
    return;
  }
  at->covered += table.covered;
  at->cost += table.cost;
  at->lost += table.lost;
  std::move(table.rows.begin(), table.rows.end(), std::back_inserter(at->rows));
}

void fold_window(Window& window, std::size_t rows, std::size_t timed_rows, Coarsener& coarsener) {
  fold_rows(window.rows, rows, coarsener);
  for (TimedTable& table : window.traces) fold_trace(table, timed_rows, coarsener);
}

std::string encode_summary(const Tier& tier, const std::vector<Window>& windows,
                           Coarsener& coarsener, const CatalogBuilder& builder) {
  std::size_t rows = 0;
  for (const Window& window : windows) rows += window.rows.size();
  if (rows <= 2 * kSummaryRows * windows.size()) return {};
  std::vector<Window> summaries;
  for (const Window& window : windows) {
    summaries.push_back(outside_of(window));
    summaries.back().rows = summarize_rows(window.rows, kSummaryRows, coarsener);
  }
  return encode_windows(tier.kind, builder.catalog(), summaries).block;
}

// Rows within the caps can still exceed the format's limits, with deep stacks and long names that
// share nothing. Then they are folded harder.
PackedBlock fold_and_encode(const Tier& tier, std::vector<Window>& windows, CatalogBuilder& builder,
                            Summary summary) {
  Coarsener coarsener(builder);
  for (std::size_t squeeze = 1;; squeeze *= 8) {
    for (Window& window : windows) {
      fold_window(window, tier.rows / squeeze, tier.timed_rows / squeeze, coarsener);
    }
    try {
      EncodedWindows encoded = encode_windows(tier.kind, builder.catalog(), windows);
      PackedBlock packed{.data = std::move(encoded.block), .blobs = std::move(encoded.blobs)};
      if (summary == Summary::include) {
        packed.summary = encode_summary(tier, windows, coarsener, builder);
      }
      return packed;
    } catch (const BlockTooLarge&) {
      if (squeeze > tier.rows) throw;
    }
  }
}

}  // namespace

PackedBlock pack_windows(const Tier& tier, std::span<const WindowPtr> windows, Summary summary) {
  static const Catalog no_catalog;
  CatalogBuilder builder;
  std::optional<CatalogCopier> copier;
  const Catalog* source = nullptr;
  std::vector<Window> copies;
  for (const WindowPtr& window : windows) {
    const Catalog* catalog = window->catalog ? window->catalog.get() : &no_catalog;
    if (std::exchange(source, catalog) != catalog) copier.emplace(*catalog, builder);
    copies.push_back(copy_window(*window, *copier));
  }
  return fold_and_encode(tier, copies, builder, summary);
}

Window& Rollup::sum_for(const Window& window) {
  const auto settings = [](const Window& w) {
    return std::tuple(w.event, w.frequency, w.scoped, w.kernel_hidden);
  };
  if (sums_.empty() || (settings(sums_.back()) != settings(window) && sums_.size() < kMostSums)) {
    Window& sum = sums_.emplace_back(outside_of(window));
    sum.covered = 0;
    sum.cpus.clear();
  }
  return sums_.back();
}

void Rollup::add(std::span<const Window> windows) {
  if (windows.empty()) return;
  {
    CatalogCopier copier(*windows.front().catalog, builder_);
    Coarsener coarsener(builder_);
    for (const Window& window : windows) {
      if (!sums_.empty() && window.start < sums_.back().end) continue;
      Window copy = copy_window(window, copier);
      drop_dimensions(copy, tier_.resolution, coarsener);
      Window& sum = sum_for(window);
      sum.end = window.end;
      sum.covered += window.covered;
      sum.rows.insert(sum.rows.end(), copy.rows.begin(), copy.rows.end());
      add_tallies(sum.cpus, window.cpus);
      for (TimedTable& table : copy.traces) add_trace(sum.traces, std::move(table));
    }
  }
  shrink();
}

void Rollup::shrink() {
  bool crowded = false;
  for (Window& sum : sums_) {
    merge_rows(sum.rows);
    crowded |= sum.rows.size() > (kWorkingRoom + 1) * tier_.rows;
    for (TimedTable& table : sum.traces) {
      merge_rows(table.rows);
      crowded |= table.rows.size() > 4 * kWorkingRoom * tier_.timed_rows;
    }
  }
  if (!crowded) return;

  // What was folded away stays in the catalog until the survivors move to a new one.
  CatalogBuilder old = std::exchange(builder_, CatalogBuilder());
  Coarsener coarsener(old);
  for (Window& sum : sums_) {
    fold_window(sum, kWorkingRoom * tier_.rows, kWorkingRoom * tier_.timed_rows, coarsener);
  }
  CatalogCopier copier(old.catalog(), builder_);
  for (Window& sum : sums_) sum = copy_window(sum, copier);
}

PackedBlock Rollup::finish() { return fold_and_encode(tier_, sums_, builder_, Summary::include); }

}  // namespace kheat
