#include "daemon/store/format/window_codec.h"

#include <algorithm>
#include <array>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <utility>

#include "daemon/model/bounds.h"
#include "daemon/model/time_ranges.h"
#include "daemon/store/format/catalog_codec.h"
#include "daemon/store/format/facts_codec.h"
#include "daemon/store/format/limits.h"
#include "daemon/store/format/older_works.h"
#include "daemon/store/format/window_columns.h"

namespace kheat {
namespace {

// A row's context and charged image are stored as one number, which leaves room for this many
// contexts.
constexpr std::uint32_t kStoredContexts = 16;
constexpr std::uint32_t kContextsOfVersion1 = 6;
constexpr std::size_t kCpuNumbers = 0x10000;
// What a row needs from memory is asked for this many rows before.
constexpr std::size_t kRowsAhead = 16;

enum HostChange : std::uint8_t { kNoHost, kSameHost, kAnotherHost };

// Predicts a row from the rows before it, so that only the difference is stored. A thread tends to
// stay on its CPU, a stack keeps its payer and its work, and on one CPU time is in proportion to
// cycles, or else to samples. Most differences are therefore zero.
class RowPredictor {
 public:
  RowPredictor(std::size_t stacks, std::size_t threads)
      : by_stack_(stacks), cpu_of_thread_(threads) {}

  std::uint16_t& cpu(ThreadId thread) { return cpu_of_thread_[thread]; }

  // Numbers from 1.
  struct OfStack {
    std::uint32_t payer = 0;  // a row's context and charged image
    std::uint32_t work = 0;
  };

  // A new stack is predicted to have the previous row's.
  OfStack& of(StackId stack) {
    OfStack& known = by_stack_[stack];
    const OfStack last = by_stack_[std::exchange(last_stack_, stack)];
    if (known.payer == 0) known = {std::max(last.payer, 1U), std::max(last.work, 1U)};
    return known;
  }
  [[gnu::always_inline]] void prefetch(StackId stack) const {
    __builtin_prefetch(&by_stack_[stack]);
  }

  std::uint64_t cycles(const Row& row) const {
    const Weight& last = weight_on_cpu_[row.cpu % kSlots];
    return scale(last.cycles, row.weight.samples, last.samples);
  }

  std::uint64_t time(const Row& row) const {
    const Weight& last = weight_on_cpu_[row.cpu % kSlots];
    return last.cycles != 0 ? scale(last.value, row.weight.cycles, last.cycles)
                            : scale(last.value, row.weight.samples, last.samples);
  }

  void learn(const Row& row) { weight_on_cpu_[row.cpu % kSlots] = row.weight; }

 private:
  static constexpr std::size_t kSlots = 256;

  static std::uint64_t scale(std::uint64_t value, std::uint64_t times, std::uint64_t over) {
    if (times == over || over == 0 || value == 0) return value;
    const __uint128_t product = static_cast<__uint128_t>(value) * times;
    // Dividing 128 bits is a call of a slow function.
    if (product >> 64U == 0) return static_cast<std::uint64_t>(product) / over;
    return static_cast<std::uint64_t>(product / over);
  }

  std::vector<OfStack> by_stack_;
  StackId last_stack_ = kNone;
  std::vector<std::uint16_t> cpu_of_thread_;
  std::array<Weight, kSlots> weight_on_cpu_{};
};

bool is_known(Context context) { return static_cast<std::size_t>(context) < kContextCount; }

// How much more a block may hold.
struct Room {
  std::size_t rows = limits::kRows;
  std::size_t tallies = limits::kTallies;
  std::size_t table_rows = limits::kTableRows;
  std::size_t buckets = limits::kBuckets;
  std::uint64_t time = limits::kTotalTime;
};

class WindowEncoder {
 public:
  WindowEncoder(const StoredIds& ids, std::span<ColumnWriter> columns)
      : ids_(ids), out_(columns), predictor_(ids.stack_count + 1, ids.threads.size()) {}

  void window(const Window& window, WallTime previous_end) {
    ColumnWriter& out = out_[kWindowFields];
    out.number((window.start - previous_end).count());
    out.number((window.end - window.start).count());
    out.number(time(window.covered));
    out.number(static_cast<std::uint64_t>(window.event));
    out.number(window.frequency);
    out.number((window.scoped ? 1U : 0U) | (window.kernel_hidden ? 2U : 0U) |
               (window.without_nmi ? 4U : 0U) | (window.left_out.empty() ? 0U : 8U) |
               (window.rates.varies() ? 16U : 0U));
    tallies(window.cpus);
    if (!window.left_out.empty()) left_out(window.left_out);
    if (window.rates.varies()) rates(window);
    rows(window.rows);
    std::size_t tables = limits::kTablesPerWindow;
    count(out, window.tables.size(), tables);
    for (const MeasureTable& each : window.tables) table(each);
    host(window.host.get());
    bounds(window.bounds, out_[kBoundCounts]);
    facts_.write(window.facts, out_[kHostFacts]);
  }

 private:
  static void count(ColumnWriter& out, std::size_t entries, std::size_t& room) {
    if (entries > room) throw BlockTooLarge();
    room -= entries;
    out.number(entries);
  }

  static void bounds(const std::map<Bound, std::uint64_t>& met, ColumnWriter& out) {
    out.number(met.size());
    for (const auto& [bound, samples] : met) {
      out.number(static_cast<std::uint64_t>(bound));
      out.number(samples);
    }
  }

  // A negative length can only come from a clock's jitter, and is stored as 0.
  std::uint64_t time(Nanos length) {
    const auto stored = static_cast<std::uint64_t>(std::max(length, 0ns).count());
    if (stored > room_.time) throw BlockTooLarge();
    room_.time -= stored;
    return stored;
  }

  void host(const Host* host) {
    ColumnWriter& out = out_[kHosts];
    if (host == nullptr) return out.number(kNoHost);
    if (last_host_ != nullptr && *last_host_ == *host) return out.number(kSameHost);
    last_host_ = host;
    out.number(kAnotherHost);
    for (const std::string* text : {&host->name, &host->kernel, &host->architecture}) {
      out.text(*text);
    }
  }

  void tallies(const std::vector<CpuTally>& cpus) {
    count(out_[kWindowFields], cpus.size(), room_.tallies);
    CpuTally last;
    ColumnWriter& out = out_[kTallyCounts];
    for (const CpuTally& tally : cpus) {
      out_[kTallyTimes].near(time(tally.covered), std::max(last.covered, 0ns).count());
      out_[kTallyTimes].number(time(tally.steal));
      out.near(tally.cpu, last.cpu);
      out.near(tally.received, last.received);
      out.number(tally.idle);
      out.number(tally.unseen);
      static_assert(kLossCount == 4, "another reason for loss needs a column of its own");
      for (const std::uint64_t lost : tally.lost) out.number(lost);
      last = tally;
    }
  }

  void left_out(const std::vector<unsigned>& cpus) {
    ColumnWriter& out = out_[kLeftOutCpus];
    count(out, cpus.size(), room_.tallies);
    unsigned next = 0;
    for (const unsigned cpu : cpus) out.number(cpu - std::exchange(next, cpu + 1));
  }

  void rates(const Window& window) {
    ColumnWriter& out = out_[kRates];
    out.number(window.rates.lowest);
    out.number(window.rates.highest);
    for (const CpuTally& tally : window.cpus) out.number(time(tally.missing));
  }

  void rows(const std::vector<Row>& rows) {
    count(out_[kWindowFields], rows.size(), room_.rows);
    // A row's stack, thread and place in `rows`, in one number.
    static_assert(limits::kStackNodes * limits::kThreads * limits::kRows <= 1ULL << 61U);
    constexpr std::uint64_t kThreadIds = 2 * limits::kThreads;
    std::vector<std::uint64_t> order;
    order.reserve(rows.size());
    for (const Row& row : rows) {
      const std::uint64_t key = ids_.stacks[row.stack] * kThreadIds + ids_.threads[row.thread];
      order.push_back(key * limits::kRows + order.size());
    }
    boost::sort::pdqsort_branchless(order.begin(), order.end());

    StackId stack = kNone;
    ThreadId thread = kNone;
    for (std::size_t i = 0; i < order.size(); ++i) {
      if (i + kRowsAhead < order.size()) {
        __builtin_prefetch(&rows[order[i + kRowsAhead] % limits::kRows]);
        predictor_.prefetch(order[i + kRowsAhead] / limits::kRows / kThreadIds);
      }
      const std::uint64_t entry = order[i];
      Row row = rows[entry % limits::kRows];
      row.weight.value = static_cast<std::int64_t>(time(Nanos(row.weight.value)));
      row.stack = entry / limits::kRows / kThreadIds;
      row.thread = entry / limits::kRows % kThreadIds;
      out_[kRowStacks].number(row.stack - std::exchange(stack, row.stack));
      out_[kRowThreads].near(row.thread, std::exchange(thread, row.thread));
      const bool stayed = std::exchange(predictor_.cpu(thread), row.cpu) == row.cpu;
      out_[kRowCpus].number(stayed ? 0 : row.cpu + 1U);
      const std::uint32_t payer =
          1 + ids_.images[row.charged] * kStoredContexts + static_cast<unsigned>(row.context);
      RowPredictor::OfStack& usual = predictor_.of(stack);
      out_[kRowPayers].number(std::exchange(usual.payer, payer) == payer ? 0 : payer);
      const std::uint32_t work = 1 + ids_.works[row.work];
      out_[kRowWorks].number(std::exchange(usual.work, work) == work ? 0 : work);
      out_[kRowSamples].number(row.weight.samples);
      out_[kRowCycles].near(row.weight.cycles, predictor_.cycles(row));
      out_[kRowTimes].near(row.weight.value, predictor_.time(row));
      predictor_.learn(row);
    }
  }

  void table(const MeasureTable& table) {
    ColumnWriter& out = out_[kWindowFields];
    out.text(table.measure.name);
    out.number(static_cast<std::uint64_t>(table.measure.unit));
    out.number(table.measure.dimensions);
    out.number(time(table.covered));
    out.number(time(table.cost));
    out.number(table.lost);
    bounds(table.bounds, out_[kTableBounds]);
    count(out, table.rows.size(), room_.table_rows);
    for (const TableRow& row : table.rows) {
      const TableKey& key = row.key;
      for (const std::uint32_t field :
           {ids_.labels[key.what], ids_.labels[key.subject], ids_.stacks[key.stack],
            ids_.threads[key.thread], ids_.threads[key.waker], ids_.images[key.charged], key.cpu,
            key.flags}) {
        out_[kTableKeys].number(field);
      }
      out_[kTableKeys].number(key.number);
      out_[kTableKeys].number(static_cast<std::uint64_t>(key.context));
      out_[kTableWorks].number(ids_.works[key.work]);
      amounts(row.amounts);
    }
  }

  void amounts(const Amounts& amounts) {
    ColumnWriter& out = out_[kTableAmounts];
    const std::uint64_t largest = time(Nanos(amounts.largest));
    out.number(amounts.count);
    out.number(largest);
    out.near(time(Nanos(amounts.smallest)), largest);
    out.near(time(Nanos(amounts.total)), largest);
    count(out_[kTableBuckets], amounts.histogram.size(), room_.buckets);
    std::uint16_t last = 0;
    for (const auto& [bucket, occurrences] : amounts.histogram) {
      out_[kTableBuckets].near(bucket, std::exchange(last, bucket));
      out_[kTableBuckets].number(occurrences);
    }
  }

  const StoredIds& ids_;
  std::span<ColumnWriter> out_;
  const Host* last_host_ = nullptr;
  FactsCodec facts_;
  RowPredictor predictor_;
  Room room_;
};

class WindowDecoder {
 public:
  WindowDecoder(std::span<ColumnReader> columns, std::uint16_t version,
                std::shared_ptr<Catalog> catalog)
      : in_(columns),
        is_version_1_(version == 1),
        has_works_(!columns[kWorks].empty()),
        catalog_(filled(std::move(catalog), columns)),
        predictor_(catalog_->stacks.size(), catalog_->threads.size()) {}

  // Reads a window that must lie in `rest`. One that is not wanted has no rows.
  Window window(TimeRange rest, const WantedWindows& wanted) {
    ColumnReader& in = in_[kWindowFields];
    Window window{.catalog = catalog_};
    window.start = later_time(rest.from, rest.to);
    window.end = later_time(window.start, rest.to);
    window.covered = time(in.number());
    window.event = in.open_enum<SamplingEvent>();
    window.frequency = in.below(kWord);
    const std::uint64_t flags = in.number();
    window.scoped = (flags & 1U) != 0;
    window.kernel_hidden = (flags & 2U) != 0;
    window.without_nmi = (flags & 4U) != 0;
    tallies(window.cpus);
    if ((flags & 8U) != 0) left_out(window.left_out);
    if ((flags & 16U) != 0) rates(window);
    const std::size_t row_count = count(in, kRowStacks, room_.rows);
    // Later rows are predicted from these, so they are read even if they are not kept.
    if (wanted.with_rows) rows(row_count, belongs_to(window, wanted.range), window);
    for (std::size_t left = in.count(in, limits::kTablesPerWindow); left > 0; --left) {
      if (MeasureTable read = table(); !read.measure.name.empty()) {
        window.tables.push_back(std::move(read));
      }
    }
    add_bounds(in_[kBoundCounts], window.bounds);
    if (!in_[kHosts].empty()) window.host = host();
    if (!in_[kHostFacts].empty()) window.facts = facts_.read(in_[kHostFacts]);
    return window;
  }

  // If not, finish() changes the catalog, so no window may be used before that.
  bool has_works() const { return has_works_; }

  // Call it once, with the windows that were read.
  void finish(std::span<Window> windows) {
    if (!has_works_) add_older_works(*catalog_, windows);
  }

 private:
  static std::shared_ptr<Catalog> filled(std::shared_ptr<Catalog> catalog,
                                         std::span<ColumnReader> columns) {
    read_catalog(columns, *catalog);
    return catalog;
  }

  static constexpr std::size_t kWord = std::size_t{1} << 32U;

  std::size_t count(ColumnReader& in, WindowColumn entries, std::size_t& room) {
    const std::size_t value = in.count(in_[entries], room);
    room -= value;
    return value;
  }

  WallTime later_time(WallTime earliest, WallTime latest) {
    const std::uint64_t step = in_[kWindowFields].number();
    if (step > static_cast<std::uint64_t>((latest - earliest).count())) {
      throw DamagedBlock("a window lies outside it");
    }
    return earliest + Nanos(step);
  }

  Nanos time(std::uint64_t length) {
    if (length > room_.time) throw DamagedBlock("it claims an impossible amount of time");
    room_.time -= length;
    return Nanos(length);
  }

  void tallies(std::vector<CpuTally>& cpus) {
    cpus.resize(count(in_[kWindowFields], kTallyCounts, room_.tallies));
    CpuTally last;
    ColumnReader& in = in_[kTallyCounts];
    for (CpuTally& tally : cpus) {
      tally.covered = time(in_[kTallyTimes].near(last.covered.count()));
      tally.steal = time(in_[kTallyTimes].number());
      tally.cpu = ColumnReader::checked_index(in.near(last.cpu), kCpuNumbers);
      tally.received = in.near(last.received);
      tally.idle = in.number();
      tally.unseen = in.number();
      for (std::uint64_t& lost : tally.lost) lost = in.number();
      last = tally;
    }
  }

  void left_out(std::vector<unsigned>& cpus) {
    ColumnReader& in = in_[kLeftOutCpus];
    cpus.resize(count(in, kLeftOutCpus, room_.tallies));
    unsigned next = 0;
    for (unsigned& cpu : cpus) {
      cpu = next + in.below(kCpuNumbers - next);
      next = cpu + 1;
    }
  }

  void rates(Window& window) {
    ColumnReader& in = in_[kRates];
    window.rates = {in.below(kWord), in.below(kWord)};
    if (window.rates.lowest == 0 || window.rates.lowest > window.rates.highest) {
      throw DamagedBlock("a window's sampling rates are impossible");
    }
    for (CpuTally& tally : window.cpus) tally.missing = time(in.number());
  }

  std::shared_ptr<const Host> host() {
    ColumnReader& in = in_[kHosts];
    const std::uint32_t change = in.below(kAnotherHost + 1);
    // Braces evaluate their parts in order.
    if (change == kAnotherHost) {
      last_host_ = std::make_shared<const Host>(Host{in.text(), in.text(), in.text()});
    }
    return change == kNoHost ? nullptr : last_host_;
  }

  void rows(std::size_t size, bool keep, Window& window) {
    std::vector<Row>& rows = window.rows;
    if (keep) rows.reserve(size);
    const std::uint32_t contexts = is_version_1_ ? kContextsOfVersion1 : kStoredContexts;
    const std::size_t stacks = catalog_->stacks.size();
    const std::size_t threads = catalog_->threads.size();
    const std::size_t payers = 1 + catalog_->images.size() * contexts;
    const std::size_t works = 1 + catalog_->works.size();
    ColumnReader* const in = in_.data();
    bool any_newer = false;
    StackId stack = kNone;
    row_stacks_.resize(size);
    for (StackId& each : row_stacks_) each = stack += in[kRowStacks].below(stacks - stack);
    if (size > 0 && row_stacks_.front() == kNone) throw DamagedBlock("a row has no stack");
    Row row;
    for (std::size_t i = 0; i < size; ++i) {
      if (i + kRowsAhead < size) predictor_.prefetch(row_stacks_[i + kRowsAhead]);
      row.stack = row_stacks_[i];
      row.thread = ColumnReader::checked_index(in[kRowThreads].near(row.thread), threads);
      // These choices are selections, not branches, since no processor could foresee them.
      const std::uint32_t moved_to = in[kRowCpus].below(kCpuNumbers + 1);
      std::uint16_t& cpu = predictor_.cpu(row.thread);
      row.cpu = cpu = moved_to != 0 ? moved_to - 1 : cpu;
      const std::uint32_t new_payer = in[kRowPayers].below(payers);
      auto& [payer, work] = predictor_.of(row.stack);
      payer = new_payer != 0 ? new_payer : payer;
      row.charged =
          is_version_1_ ? (payer - 1) / kContextsOfVersion1 : (payer - 1) / kStoredContexts;
      row.context = static_cast<Context>(payer - 1 - row.charged * contexts);
      if (has_works_) {
        const std::uint32_t new_work = in[kRowWorks].below(works);
        work = new_work != 0 ? new_work : work;
        row.work = work - 1;
      }
      any_newer |= !is_known(row.context);
      row.weight.samples = in[kRowSamples].number();
      row.weight.cycles = in[kRowCycles].near(predictor_.cycles(row));
      row.weight.value = time(in[kRowTimes].near(predictor_.time(row))).count();
      predictor_.learn(row);
      if (keep) rows.push_back(row);
    }
    if (!any_newer) return;
    std::erase_if(rows, [&](const Row& read) {
      if (!is_known(read.context)) window.bounds[Bound::newer_format] += read.weight.samples;
      return !is_known(read.context);
    });
  }

  // Returns a measure without a name for a table that is to be skipped.
  Measure measure() {
    ColumnReader& in = in_[kWindowFields];
    if (is_version_1_) {
      const std::array numbered{&kWaits, &kInterrupts, &kVmExits, &kVmTime};
      const std::uint64_t number = in.number();
      return number < numbered.size() ? *numbered[number] : Measure{};
    }
    Measure stored{.name = in.text(), .unit = in.open_enum<Unit>(), .dimensions = in.below(kWord)};
    const Measure* known = measure_named(stored.name);
    if (known != nullptr) return *known;
    // No other table has places within functions.
    return stored.has(kByInstruction) ? event_measure(std::move(stored.name)) : stored;
  }

  MeasureTable table() {
    ColumnReader& in = in_[kWindowFields];
    MeasureTable table{.measure = measure()};
    table.covered = time(in.number());
    table.cost = time(in.number());
    table.lost = in.number();
    add_bounds(in_[kTableBounds], table.bounds);
    table.rows.resize(count(in, kTableKeys, room_.table_rows));
    ColumnReader& keys = in_[kTableKeys];
    for (TableRow& row : table.rows) {
      row.key = {.what = keys.below(catalog_->labels.size()),
                 .subject = keys.below(catalog_->labels.size()),
                 .stack = keys.below(catalog_->stacks.size()),
                 .thread = keys.below(catalog_->threads.size()),
                 .waker = keys.below(catalog_->threads.size()),
                 .charged = keys.below(catalog_->images.size()),
                 .cpu = keys.below(kWord),
                 .flags = keys.below(kWord),
                 .number = keys.number()};
      if (!is_version_1_) {
        row.key.context = keys.open_enum<Context>();
      } else if (table.measure == kInterrupts) {
        row.key.context =
            (std::exchange(row.key.flags, 0) & 1U) != 0 ? Context::softirq : Context::hardirq;
      }
      if (has_works_) row.key.work = in_[kTableWorks].below(catalog_->works.size());
      amounts(row.amounts);
    }
    std::erase_if(table.rows, [&](const TableRow& row) {
      if (!is_known(row.key.context)) table.lost += row.amounts.count;
      return !is_known(row.key.context);
    });
    return table;
  }

  static void add_bounds(ColumnReader& in, std::map<Bound, std::uint64_t>& met) {
    if (in.empty()) return;
    for (std::size_t left = in.count(in, UINT8_MAX); left > 0; --left) {
      const std::optional<Bound> bound = bound_numbered(in.number());
      const std::uint64_t samples = in.number();
      if (bound) met[*bound] += samples;
    }
  }

  void amounts(Amounts& amounts) {
    ColumnReader& in = in_[kTableAmounts];
    amounts.count = in.number();
    amounts.largest = time(in.number()).count();
    amounts.smallest = time(in.near(amounts.largest)).count();
    amounts.total = time(in.near(amounts.largest)).count();
    ColumnReader& buckets = in_[kTableBuckets];
    amounts.histogram.resize(count(buckets, kTableBuckets, room_.buckets));
    std::uint16_t last = 0;
    for (auto& [bucket, occurrences] : amounts.histogram) {
      last = bucket = static_cast<std::uint16_t>(buckets.near(last));
      occurrences = buckets.number();
    }
  }

  std::span<ColumnReader> in_;
  bool is_version_1_;
  bool has_works_;
  FactsCodec facts_;
  std::shared_ptr<const Host> last_host_;
  std::shared_ptr<Catalog> catalog_;
  std::vector<StackId> row_stacks_;  // of the window in hand
  RowPredictor predictor_;
  Room room_;
};

}  // namespace

EncodedWindows encode_windows(BlockKind tier, const Catalog& catalog,
                              std::span<const Window> windows) {
  if (windows.size() > limits::kWindows) throw BlockTooLarge();
  std::array<ColumnWriter, kWindowColumns> columns;
  StoredIds ids = write_catalog(catalog, windows, columns);
  const WallTime start = windows.front().start;
  BlockHeader header{
      .kind = tier, .key = static_cast<std::uint64_t>(ns_of(start)), .span = {start, start}};
  columns[kWindowFields].number(windows.size());
  WindowEncoder encoder(ids, columns);
  for (const Window& window : windows) {
    encoder.window(window, std::exchange(header.span.to, window.end));
    header.entries += window.rows.size();
    for (const MeasureTable& table : window.tables) header.entries += table.rows.size();
  }
  return {seal_block(header, columns), std::move(ids.blobs)};
}

void decode_each_window(const OpenBlock& block, const WantedWindows& wanted, CatalogPool& catalogs,
                        const std::function<bool(Window)>& visit) {
  std::vector<ColumnReader> columns = split_columns(block.payload, kBoundCounts);
  columns.resize(std::max<std::size_t>(columns.size(), kWindowColumns), ColumnReader({}));
  WindowDecoder decoder(columns, block.header.version, catalogs.take());
  ColumnReader& fields = columns[kWindowFields];
  std::vector<Window> unfinished;
  TimeRange rest = block.header.span;
  for (std::size_t left = fields.count(fields, limits::kWindows);
       left > 0 && rest.from < wanted.range.to; --left) {
    Window window = decoder.window(rest, wanted);
    rest.from = window.end;
    if (!belongs_to(window, wanted.range)) continue;
    if (!decoder.has_works()) {
      unfinished.push_back(std::move(window));
    } else if (!visit(std::move(window))) {
      return;
    }
  }
  decoder.finish(unfinished);
  for (Window& window : unfinished) {
    if (!visit(std::move(window))) return;
  }
}

std::vector<Window> decode_windows(const OpenBlock& block, const WantedWindows& wanted) {
  CatalogPool catalogs;
  std::vector<Window> windows;
  decode_each_window(block, wanted, catalogs, [&](Window window) {
    windows.push_back(std::move(window));
    return true;
  });
  return windows;
}

}  // namespace kheat
