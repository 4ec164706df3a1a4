#include "daemon/fold/fold.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <optional>
#include <utility>

#include "daemon/fold/steps.h"

namespace kheat {
namespace {

using namespace fold_steps;

// One process keeps its pid for each this many rows of the cap.
constexpr std::size_t kRowsPerProcess = 50;

// A build or a forking server runs the same code under thousands of pids. Kept apart, each of its
// rows is too light to keep its stack, so all but the heaviest processes lose their pid, and merge
// by name.
void forget_light_pids(std::vector<Row>& rows, std::size_t most, Coarsener& coarsener) {
  std::vector<std::optional<std::int64_t>> by_thread(coarsener.catalog().threads.size());
  for (const Row& row : rows) {
    by_thread[row.thread] = by_thread[row.thread].value_or(0) + row.weight.value;
  }
  boost::unordered_flat_map<std::uint32_t, std::int64_t> values;
  for (ThreadId id = 0; id < by_thread.size(); ++id) {
    if (const auto& value = by_thread[id]) values[coarsener.catalog().threads[id].pid] += *value;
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
}

// Whether so many rows are certain to be left after merging.
bool has_more_stacks_than(const std::vector<Row>& rows, std::size_t cap, const Catalog& catalog) {
  std::vector<bool> seen(catalog.stacks.size());
  std::size_t stacks = 0;
  for (auto row = rows.begin(); row != rows.end() && stacks <= cap; ++row) {
    if (!seen[row->stack]) ++stacks;
    seen[row->stack] = true;
  }
  return stacks > cap;
}

}  // namespace

void merge_rows(std::vector<Row>& rows) { merge_tail(rows, 0); }
void merge_rows(std::vector<TableRow>& rows) { merge_tail(rows, 0); }

void fold_rows(std::vector<Row>& rows, std::size_t cap, Coarsener& coarsener) {
  if (rows.size() <= cap) return;
  if (!has_more_stacks_than(rows, cap, coarsener.catalog())) merge_rows(rows);
  if (rows.size() <= cap) return;
  forget_light_pids(rows, cap / kRowsPerProcess, coarsener);
  merge_rows(rows);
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
