#include "daemon/store/rollup/packing.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <tuple>
#include <utility>

#include "daemon/fold/fold.h"
#include "daemon/store/format/limits.h"
#include "daemon/store/format/window_codec.h"

namespace kheat {
namespace {

constexpr std::size_t kSummaryRows = 500;
constexpr std::size_t kMostSums = 4;
// A minute of 64 busy CPUs.
constexpr std::size_t kFullLoad = 400'000;
// With this many rows, a block would save too little for what it costs to pack it again.
constexpr std::size_t kRowsOfLargeBlock = 50'000;
constexpr std::size_t kPayloadOfLargeBlock = 2'000'000;
// A roll-up folds each block to kWorkingRoom times its final cap, so that few rows lose detail
// before their weight is known. It folds its sum again once the sum exceeds kMostRoom times the
// cap.
constexpr std::size_t kWorkingRoom = 2;
constexpr std::size_t kMostRoom = 12;
// The same two figures in stack nodes, which deep stacks reach with few rows.
constexpr std::size_t kWorkingNodes = 400'000;
constexpr std::size_t kMostNodes = 1'000'000;

// A copy of the window without its catalog, rows, tables, events and blobs.
Window outside_of(const Window& window) {
  return {.start = window.start,
          .end = window.end,
          .covered = window.covered,
          .event = window.event,
          .frequency = window.frequency,
          .rates = window.rates,
          .scoped = window.scoped,
          .kernel_hidden = window.kernel_hidden,
          .without_nmi = window.without_nmi,
          .host = window.host,
          .cpus = window.cpus,
          .left_out = window.left_out,
          .bounds = window.bounds,
          .facts = window.facts};
}

Window copy_window(Window window, CatalogCopier& copier) {
  for (Row& row : window.rows) {
    row.stack = copier.stack(row.stack);
    row.thread = copier.thread(row.thread);
    row.charged = copier.image(row.charged);
    row.work = copier.work(row.work);
  }
  for (MeasureTable& table : window.tables) {
    for (TableRow& row : table.rows) {
      TableKey& key = row.key;
      key.what = copier.label(key.what);
      key.subject = copier.label(key.subject);
      key.stack = copier.stack(key.stack);
      key.thread = copier.thread(key.thread);
      key.waker = copier.thread(key.waker);
      key.charged = copier.image(key.charged);
      key.work = copier.work(key.work);
    }
  }
  return window;
}

void add_table(std::vector<MeasureTable>& sum, MeasureTable table) {
  const auto at = std::find_if(sum.begin(), sum.end(), [&](const MeasureTable& other) {
    return other.measure == table.measure;
  });
  if (at == sum.end()) {
    sum.push_back(std::move(table));
    return;
  }
  at->covered += table.covered;
  at->cost += table.cost;
  at->lost += table.lost;
  for (const auto& [bound, samples] : table.bounds) at->bounds[bound] += samples;
  std::move(table.rows.begin(), table.rows.end(), std::back_inserter(at->rows));
}

// Adds a window to the last sum, or else makes it the next one.
void add_to_sums(std::vector<Window>& sums, Window window) {
  static const Host no_host;
  const auto settings = [](const Window& w) {
    return std::make_tuple(w.event, w.frequency, w.rates.varies(), w.scoped, w.kernel_hidden,
                           std::cref(w.host ? *w.host : no_host));
  };
  if (sums.empty() || (settings(sums.back()) != settings(window) && sums.size() < kMostSums)) {
    Window& sum = sums.emplace_back(outside_of(window));
    sum.covered = {};
    sum.cpus.clear();
    sum.bounds.clear();
    sum.facts.clear();
  }
  Window& sum = sums.back();
  sum.end = window.end;
  sum.covered += window.covered;
  sum.rows.insert(sum.rows.end(), window.rows.begin(), window.rows.end());
  sum.rates |= window.rates;
  sum.without_nmi = sum.without_nmi || window.without_nmi;
  add_tallies(sum.cpus, window.cpus);
  std::ranges::set_union(std::exchange(sum.left_out, {}), window.left_out,
                         std::back_inserter(sum.left_out));
  for (const auto& [bound, samples] : window.bounds) sum.bounds[bound] += samples;
  add_facts(sum.facts, window.facts);
  for (MeasureTable& table : window.tables) add_table(sum.tables, std::move(table));
}

void merge_window(Window& window) {
  merge_rows(window.rows);
  for (MeasureTable& table : window.tables) merge_rows(table.rows);
}

void fold_window(Window& window, std::size_t rows, std::size_t table_rows, Coarsener& coarsener) {
  fold_rows(window.rows, rows, coarsener);
  for (MeasureTable& table : window.tables) fold_table(table, table_rows, coarsener);
}

void fold_for_now(Window& sum, const Tier& tier, Coarsener& coarsener) {
  fold_stacks(sum.rows, kWorkingNodes, coarsener);
  fold_window(sum, kWorkingRoom * tier.rows, kWorkingRoom * tier.table_rows, coarsener);
}

std::string encode_summary(const Tier& tier, const std::vector<Window>& windows,
                           Coarsener& coarsener) {
  std::size_t rows = 0;
  for (const Window& window : windows) rows += window.rows.size();
  if (rows <= 2 * kSummaryRows * windows.size()) return {};
  std::vector<Window> summaries;
  for (const Window& window : windows) {
    summaries.push_back(outside_of(window));
    summaries.back().rows = summarize_rows(window.rows, kSummaryRows, coarsener);
  }
  return encode_windows(tier.kind, coarsener.catalog(), summaries).block;
}

// The builder's indexes are freed before anything else is allocated.
Coarsener take_catalog(CatalogBuilder& builder) { return Coarsener(builder.take()); }

// Rows within the caps can still exceed the format's limits, with deep stacks and long names that
// share nothing. Then they are folded harder.
PackedBlock fold_and_encode(const Tier& tier, std::vector<Window> windows, Coarsener coarsener,
                            Summary summary) {
  for (std::size_t squeeze = 1;; squeeze *= 8) {
    for (Window& window : windows) {
      fold_window(window, tier.rows / squeeze, tier.table_rows / squeeze, coarsener);
    }
    try {
      EncodedWindows encoded = encode_windows(tier.kind, coarsener.catalog(), windows);
      PackedBlock packed{.data = std::move(encoded.block), .blobs = std::move(encoded.blobs)};
      if (summary == Summary::include) packed.summary = encode_summary(tier, windows, coarsener);
      return packed;
    } catch (const BlockTooLarge&) {
      if (squeeze > tier.rows) throw;
    }
  }
}

bool can_merge(const PackedBlock& earlier, const PackedBlock& later) {
  const BlockHeader a = read_header(earlier.data);
  const BlockHeader b = read_header(later.data);
  return std::max(a.entries, b.entries) < kRowsOfLargeBlock &&
         std::max(a.payload_size, b.payload_size) < kPayloadOfLargeBlock &&
         a.span.to <= b.span.from &&
         round_down(a.span.from, kMinute) == round_down(b.span.from, kMinute);
}

}  // namespace

void BlockPacker::add(const Window& window) {
  static const Catalog no_catalog;
  if (!copier_ || source_ != window.catalog) {
    source_ = window.catalog;
    if (windows_.empty()) builder_.reserve(3 * window.rows.size());
    const Catalog& catalog = source_ ? *source_ : no_catalog;
    copier_.emplace(catalog, builder_).copy_all();
  }
  Window copy = outside_of(window);
  copy.rows = window.rows;
  copy.tables = window.tables;
  windows_.push_back(copy_window(std::move(copy), *copier_));
  // A block has less room for tallies and tables than for rows.
  load_ +=
      window.rows.size() + 2 * (window.cpus.size() + window.left_out.size() + window.facts.size());
  for (const MeasureTable& table : window.tables) load_ += 2 * table.rows.size();
}

bool BlockPacker::full() const {
  const Catalog& catalog = builder_.catalog();
  return load_ >= kFullLoad || windows_.size() >= limits::kWindows / 2 ||
         catalog.stacks.size() >= limits::kStackNodes / 4 ||
         catalog.functions.size() >= limits::kFunctions / 4;
}

PackedBlock BlockPacker::finish(const Tier& tier, Summary summary) {
  copier_.reset();
  source_.reset();
  load_ = 0;
  return fold_and_encode(tier, std::exchange(windows_, {}), take_catalog(builder_), summary);
}

PackedBlock pack_windows(const Tier& tier, std::span<const WindowPtr> windows, Summary summary) {
  BlockPacker packer;
  for (const WindowPtr& window : windows) packer.add(*window);
  return packer.finish(tier, summary);
}

std::vector<PackedBlockPtr> merge_blocks(std::span<const PackedBlockPtr> blocks) {
  std::vector<PackedBlockPtr> merged;
  BlockPacker packer;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const bool goes_on = i + 1 < blocks.size() && can_merge(*blocks[i], *blocks[i + 1]);
    if (!goes_on && packer.windows() == 0) {
      merged.push_back(blocks[i]);
      continue;
    }
    for (const Window& window : decode_windows(open_block(blocks[i]->data))) packer.add(window);
    if (packer.windows() == 0 || (goes_on && !packer.full())) continue;
    merged.push_back(std::make_shared<PackedBlock>(packer.finish(kTiers[0], Summary::include)));
  }
  return merged;
}

// A block is folded within its own catalog, so that only what survives is copied.
void Rollup::add(std::vector<Window> windows) {
  if (windows.empty()) return;
  Coarsener coarsener(*windows.front().catalog);
  std::vector<Window> sums;
  for (Window& window : windows) window.catalog.reset();
  for (Window& window : windows) {
    if (!sums_.empty() && window.start < sums_.back().end) continue;
    drop_dimensions(window, tier_.resolution, coarsener);
    add_to_sums(sums, std::move(window));
  }
  for (Window& sum : sums) {
    fold_for_now(sum, tier_, coarsener);
  }
  CatalogCopier copier(coarsener.catalog(), builder_);
  for (Window& sum : sums) add_to_sums(sums_, copy_window(std::move(sum), copier));
  shrink();
}

void Rollup::shrink() {
  const auto crowded = [&](const Window& sum) {
    return sum.rows.size() > kMostRoom * tier_.rows ||
           std::any_of(sum.tables.begin(), sum.tables.end(), [&](const MeasureTable& table) {
             return table.rows.size() > kMostRoom * tier_.table_rows;
           });
  };
  const bool deep = builder_.catalog().stacks.size() > kMostNodes;
  if (!deep && std::none_of(sums_.begin(), sums_.end(), crowded)) return;

  // What was folded away stays in the catalog until the survivors move to a new one.
  Coarsener coarsener = take_catalog(builder_);
  for (Window& sum : sums_) {
    fold_for_now(sum, tier_, coarsener);
  }
  CatalogCopier copier(coarsener.catalog(), builder_);
  for (Window& sum : sums_) sum = copy_window(std::move(sum), copier);
}

PackedBlock Rollup::finish() {
  for (Window& sum : sums_) merge_window(sum);
  return fold_and_encode(tier_, std::move(sums_), take_catalog(builder_), Summary::include);
}

}  // namespace kheat
