#include "daemon/fold/fold.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <functional>
#include <initializer_list>
#include <utility>

#include "daemon/base/hash.h"

namespace kheat {
namespace {

// One process keeps its pid for each this many rows of the cap.
constexpr std::size_t kRowsPerProcess = 50;

const RowKey& key_in(const Row& row) { return row.key(); }
const TableKey& key_in(const TableRow& row) { return row.key; }

void set_key(Row& row, const RowKey& key) { row = {key, row.weight}; }
void set_key(TableRow& row, const TableKey& key) { row.key = key; }

void absorb(Row& into, const Row& row) { into.weight += row.weight; }
void absorb(TableRow& into, const TableRow& row) { into.amounts.add(row.amounts); }

struct KeyHash {
  static std::size_t of(std::initializer_list<std::uint64_t> fields) {
    std::size_t hash = 0;
    for (const std::uint64_t field : fields) hash = mix_into(hash, field);
    return hash;
  }
  std::size_t operator()(const RowKey& k) const {
    return of({k.stack, k.thread, k.charged, k.cpu, static_cast<std::uint64_t>(k.context), k.work});
  }
  std::size_t operator()(const TableKey& k) const {
    return of({k.what, k.subject, k.stack, k.thread, k.waker, k.charged, k.cpu, k.flags, k.number,
               static_cast<std::uint64_t>(k.context), k.work});
  }
};

template <typename AnyRow>
using KeyOf = std::decay_t<decltype(key_in(std::declval<AnyRow>()))>;

// Merges the rows from `first` on.
template <typename AnyRow>
void merge_tail(std::vector<AnyRow>& rows, std::size_t first) {
  boost::unordered_flat_map<KeyOf<AnyRow>, std::uint32_t, KeyHash> places;
  places.reserve((rows.size() - first) / 2);
  std::size_t end = first;
  for (std::size_t i = first; i < rows.size(); ++i) {
    const auto [found, added] = places.try_emplace(key_in(rows[i]), end);
    if (!added) {
      absorb(rows[found->second], rows[i]);
    } else if (end++ != i) {
      rows[end - 1] = std::move(rows[i]);
    }
  }
  rows.resize(end);
}

// Brings rows under a cap in steps. Each step sets aside the heaviest of the rows that it would
// change, and blurs the rest. Steps do nothing once the rows fit.
template <typename AnyRow, typename Score>
class Folding {
 public:
  Folding(std::vector<AnyRow>& rows, std::size_t cap, Score score)
      : rows_(rows), cap_(cap), score_(std::move(score)) {}

  // Sets aside up to `percent` of the cap, plus the room that earlier steps did not use.
  template <typename Blur>
  void step(std::size_t percent, Blur blur) {
    if (rows_.size() <= cap_) return;
    room_ += cap_ * percent / 100;
    std::vector<Change> changes;
    changes.reserve(rows_.size() - kept_);
    for (std::size_t i = kept_; i < rows_.size(); ++i) {
      KeyOf<AnyRow> key = key_in(rows_[i]);
      blur(key);
      if (key == key_in(rows_[i])) continue;
      changes.push_back({static_cast<float>(score_(rows_[i])), static_cast<std::uint32_t>(i), key});
    }
    const auto light =
        changes.begin() + static_cast<std::ptrdiff_t>(std::min(room_ - kept_, changes.size()));
    std::nth_element(changes.begin(), light, changes.end(),
                     [](const Change& a, const Change& b) { return a.score > b.score; });
    std::for_each(light, changes.end(), [&](const Change& c) { set_key(rows_[c.row], c.key); });
    // In this order no swap moves a row that is still to be set aside.
    std::sort(changes.begin(), light,
              [](const Change& a, const Change& b) { return a.row < b.row; });
    std::for_each(changes.begin(), light,
                  [&](const Change& c) { std::swap(rows_[kept_++], rows_[c.row]); });
    merge_tail(rows_, kept_);
  }

 private:
  struct Change {
    float score;
    std::uint32_t row;
    KeyOf<AnyRow> key;
  };

  std::vector<AnyRow>& rows_;
  std::size_t cap_;
  Score score_;
  std::size_t room_ = 0;
  std::size_t kept_ = 0;
};

// Weighs a row against the square root of its module's or built-in's time, so that a quiet one
// keeps its hottest stacks beside a busy one.
auto fair_score(const std::vector<Row>& rows, const Catalog& catalog) {
  const auto payer = [&catalog](const Row& row) {
    const ImageId builtin = catalog.works[row.work].builtin;
    return builtin != kNone ? builtin : row.charged;
  };
  std::vector<double> scale(catalog.images.size());
  for (const Row& row : rows) scale[payer(row)] += static_cast<double>(row.weight.value);
  for (double& value : scale) value = 1 / std::sqrt(std::max(value, 1.0));
  return [payer, scale = std::move(scale)](const Row& row) {
    return static_cast<double>(row.weight.value) * scale[payer(row)];
  };
}

// A guest's stack is a single marker frame, which is as short as any outline.
StackId outline_of(const RowKey& key, Coarsener& coarsener) {
  return key.context == Context::guest ? coarsener.outline_and_leaf(key.stack)
                                       : coarsener.outline(key.stack);
}

// A build or a forking server runs the same code under thousands of pids. Kept apart, each of its
// rows is too light to keep its stack, so all but the heaviest processes lose their pid, and merge
// by name.
void forget_light_pids(std::vector<Row>& rows, std::size_t most, Coarsener& coarsener) {
  boost::unordered_flat_map<std::uint32_t, std::int64_t> values;
  for (const Row& row : rows) {
    values[coarsener.catalog().threads[row.thread].pid] += row.weight.value;
  }
  values.erase(0);
  if (values.size() <= most) return;
  std::vector<std::pair<std::int64_t, std::uint32_t>> ranked;
  ranked.reserve(values.size());
  for (const auto& [pid, value] : values) ranked.emplace_back(value, pid);
  const auto light = ranked.begin() + static_cast<std::ptrdiff_t>(most);
  std::nth_element(ranked.begin(), light, ranked.end(), std::greater());
  std::for_each(light, ranked.end(), [&](const auto& process) { values.erase(process.second); });
  for (Row& row : rows) {
    const std::uint32_t pid = coarsener.catalog().threads[row.thread].pid;
    if (pid != 0 && !values.contains(pid)) row.thread = coarsener.process_name(row.thread);
  }
  merge_tail(rows, 0);
}

}  // namespace

void merge_rows(std::vector<Row>& rows) { merge_tail(rows, 0); }
void merge_rows(std::vector<TableRow>& rows) { merge_tail(rows, 0); }

void fold_rows(std::vector<Row>& rows, std::size_t cap, Coarsener& coarsener) {
  if (rows.size() <= cap) return;
  merge_rows(rows);
  if (rows.size() > cap) forget_light_pids(rows, cap / kRowsPerProcess, coarsener);
  Folding folding(rows, cap, fair_score(rows, coarsener.catalog()));
  // Each step takes one more detail from the lighter rows, and spares the heaviest of those that
  // are left. So, heaviest first and in percent of the cap:
  //   20 keep everything;
  //   35 lose the offsets, but keep every function, and scripts' lines;
  //   25 lose the callers, but keep the leaf function, the innermost script line and the outline;
  //    8 keep only the outline, with their thread;
  //    7 keep only the outline, with their process's name and cgroup.
  // The rest go to the process [other], and lose their CPU if the rows still do not fit. The last
  // 5% of the cap is for them. Stacks go first, from the finest detail to the coarsest, so that a
  // light row still says which module ran for which process. No total depends on the shares.
  folding.step(20, [&](RowKey& key) { key.stack = coarsener.functions_only(key.stack); });
  folding.step(35, [&](RowKey& key) { key.stack = coarsener.outline_script_and_leaf(key.stack); });
  folding.step(25, [&](RowKey& key) { key.stack = outline_of(key, coarsener); });
  folding.step(8, [&](RowKey& key) { key.thread = coarsener.process_name(key.thread); });
  folding.step(7, [&](RowKey& key) { key.thread = coarsener.other_process(); });
  folding.step(0, [&](RowKey& key) { key.cpu = kAnyCpu; });
}

void fold_stacks(std::vector<Row>& rows, std::size_t cap, Coarsener& coarsener) {
  const std::vector<StackNode>& nodes = coarsener.catalog().stacks;
  if (nodes.size() <= cap) return;
  merge_rows(rows);
  const auto score = fair_score(rows, coarsener.catalog());
  std::stable_sort(rows.begin(), rows.end(),
                   [&](const Row& a, const Row& b) { return score(a) > score(b); });
  std::vector<bool> kept(nodes.size());
  std::size_t count = 0;
  for (Row& row : rows) {
    if (count >= cap && !kept[row.stack]) {
      row.stack = coarsener.outline_script_and_leaf(row.stack);
      continue;
    }
    for (StackId at = row.stack; at != kNone && !kept[at]; at = nodes[at].caller) {
      kept[at] = true;
      ++count;
    }
  }
  merge_rows(rows);
}

void fold_table(MeasureTable& table, std::size_t cap, Coarsener& coarsener) {
  if (table.rows.size() <= cap) return;
  merge_rows(table.rows);
  Folding folding(table.rows, cap, [](const TableRow& row) { return row.amounts.total; });
  // Each step keeps the heaviest rows, up to a percentage of the cap, and coarsens the others. They
  // come down to an outline of the stack with its process, and then to the process [other] without
  // a CPU. Where `cpu` is a vCPU, it goes last.
  const bool ranks_leaves = table.measure.is_event || table.measure == kLockWaits;
  if (ranks_leaves) {
    // These are ranked by function, so they first keep every function, and then the leaf.
    folding.step(15, [&](TableKey& key) { key.stack = coarsener.functions_only(key.stack); });
    folding.step(15, [&](TableKey& key) {
      key.stack = coarsener.outline_script_and_leaf(key.stack);
      key.thread = coarsener.process(key.thread);
    });
  }
  folding.step(ranks_leaves ? 30 : 45, [&](TableKey& key) {
    key.stack = coarsener.outline(key.stack);
    key.thread = coarsener.process(key.thread);
    key.waker = kNone;
    key.number = 0;
  });
  folding.step(25, [&](TableKey& key) {
    if (key.thread != kNone) key.thread = coarsener.other_process();
    if (table.measure.has(kByCpu)) key.cpu = kAnyCpu;
  });
  if (!table.measure.has(kByCpu)) folding.step(20, [&](TableKey& key) { key.cpu = 0; });
}

void drop_dimensions(Window& window, const Resolution& resolution, Coarsener& coarsener) {
  for (Row& row : window.rows) {
    row.thread = coarsener.at_resolution(row.thread, resolution);
    if (!resolution.cpus) row.cpu = kAnyCpu;
  }
  for (MeasureTable& table : window.tables) {
    for (TableRow& row : table.rows) {
      row.key.thread = coarsener.at_resolution(row.key.thread, resolution);
      row.key.waker = coarsener.at_resolution(row.key.waker, resolution);
      if (!resolution.cpus && table.measure.has(kByCpu)) row.key.cpu = 0;
    }
  }
}

std::vector<Row> summarize_rows(const std::vector<Row>& rows, std::size_t cap,
                                Coarsener& coarsener) {
  std::vector<Row> summary = rows;
  for (Row& row : summary) {
    row.stack = coarsener.outline_and_leaf(row.stack);
    row.thread = kNone;
    row.cpu = kAnyCpu;
  }
  merge_rows(summary);
  Folding folding(summary, cap, fair_score(summary, coarsener.catalog()));
  folding.step(75, [&](RowKey& key) { key.stack = outline_of(key, coarsener); });
  return summary;
}

}  // namespace kheat
