#include "daemon/fold/label_sets.h"

#include <algorithm>

#include "daemon/fold/fold.h"
#include "daemon/fold/steps.h"

namespace kheat {
namespace {

// Four contexts in the kernel with 16 subsystems or none, and two outside it.
constexpr std::size_t kSetsWithoutModules = 70;

struct LabelSet {
  RowKey key;
  std::int64_t value = 0;
  std::vector<std::uint32_t> rows;
};

const RowKey& key_in(const LabelSet& set) { return set.key; }
void set_key(LabelSet& set, const RowKey& key) { set.key = key; }
void absorb(LabelSet& into, const LabelSet& set) {
  into.value += set.value;
  into.rows.insert(into.rows.end(), set.rows.begin(), set.rows.end());
}

std::int64_t value_of_set(const LabelSet& set) { return set.value; }

template <typename Blur>
std::vector<LabelSet> label_sets_of(const std::vector<Row>& rows, Blur blur) {
  boost::unordered_flat_map<RowKey, std::size_t, fold_steps::KeyHash> places;
  std::vector<LabelSet> sets;
  for (std::uint32_t i = 0; i < rows.size(); ++i) {
    RowKey key = rows[i].key();
    key.stack = kNone;
    blur(key);
    const auto [place, added] = places.try_emplace(key, sets.size());
    if (added) sets.push_back({key});
    sets[place->second].value += rows[i].weight.value;
    sets[place->second].rows.push_back(i);
  }
  return sets;
}

std::vector<LabelSet> label_sets_of(const std::vector<Row>& rows) {
  return label_sets_of(rows, [](RowKey&) {});
}

// Returns how many sets there would be without processes and system calls: at most `cap`.
std::size_t fold_modules(std::vector<Row>& rows, std::size_t cap, Coarsener& coarsener) {
  std::vector<LabelSet> sets = label_sets_of(rows, [&](RowKey& key) {
    key.thread = kNone;
    key.work = coarsener.without_entry(key.work);
  });
  if (sets.size() <= cap) return sets.size();
  fold_steps::Folding folding(sets, cap - kSetsWithoutModules, value_of_set);
  folding.step(25, [&](RowKey& key) {
    if (!in_kernel(key.context) && key.charged != kNone) key.charged = coarsener.other_image(false);
  });
  folding.step(75, [&](RowKey& key) {
    if (!in_kernel(key.context)) return;
    key.charged = coarsener.other_image(true);
    key.work = coarsener.without_builtin(key.work);
  });
  for (const LabelSet& set : sets) {
    for (const std::uint32_t i : set.rows) {
      if (std::exchange(rows[i].charged, set.key.charged) == set.key.charged) continue;
      rows[i].work = coarsener.without_builtin(rows[i].work);
    }
  }
  return sets.size();
}

}  // namespace

bool fold_label_sets(std::vector<Row>& rows, std::size_t cap, Coarsener& coarsener) {
  cap = std::max(cap, kFewestLabelSets);
  if (label_sets_of(rows).size() <= cap) return false;
  const std::size_t coarsest = fold_modules(rows, cap / 2, coarsener);
  std::vector<LabelSet> sets = label_sets_of(rows);
  fold_steps::Folding folding(sets, cap - coarsest, value_of_set);
  folding.step(15, [&](RowKey& key) { key.thread = coarsener.process_name(key.thread); });
  folding.step(20, [&](RowKey& key) { key.work = coarsener.without_entry(key.work); });
  folding.step(25, [&](RowKey& key) { key.thread = coarsener.other_process_beside(key.thread); });
  folding.step(40, [&](RowKey& key) { key.thread = coarsener.other_process(); });
  for (const LabelSet& set : sets) {
    for (const std::uint32_t i : set.rows) {
      rows[i].thread = set.key.thread;
      rows[i].work = set.key.work;
    }
  }
  merge_rows(rows);
  return true;
}

bool fold_within_label_sets(std::vector<Row>& rows, std::size_t cap, Coarsener& coarsener) {
  if (rows.size() <= cap) return false;
  for (Row& row : rows) row.stack = coarsener.functions_only(row.stack);
  merge_rows(rows);
  if (rows.size() <= cap) return true;
  const std::size_t room = cap - std::min(cap, label_sets_of(rows).size());
  fold_steps::Folding folding(rows, room, fold_steps::fair_score(rows, coarsener.catalog()));
  folding.step(65, [&](RowKey& key) { key.stack = coarsener.outline_script_and_leaf(key.stack); });
  folding.step(27, [&](RowKey& key) { key.stack = fold_steps::outline_of(key, coarsener); });
  folding.step(8, [&](RowKey& key) { key.stack = coarsener.other_stack(in_kernel(key.context)); });
  return true;
}

}  // namespace kheat
