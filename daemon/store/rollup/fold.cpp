#include "daemon/store/rollup/fold.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <utility>

namespace kheat {
namespace {

std::pair<std::uint64_t, std::uint64_t> merge_key(const Row& row) {
  return {std::uint64_t{row.stack} << 32U | row.thread, std::uint64_t{row.charged} << 32U |
                                                            unsigned{row.cpu} << 8U |
                                                            static_cast<unsigned>(row.context)};
}

std::array<std::uint64_t, 5> merge_key(const TimedRow& row) {
  const auto join = [](std::uint64_t high, std::uint32_t low) { return high << 32U | low; };
  const TimedKey& key = row.key;
  return {join(key.what, key.subject), join(key.stack, key.thread), join(key.waker, key.charged),
          join(key.cpu, key.flags), key.number};
}

void absorb(Row& into, const Row& row) { into.weight += row.weight; }
void absorb(TimedRow& into, const TimedRow& row) { into.timing.add(row.timing); }

// Merges the rows from `first` on.
template <typename AnyRow>
void merge_tail(std::vector<AnyRow>& rows, std::size_t first) {
  boost::unordered_flat_map<decltype(merge_key(rows[0])), std::uint32_t> places;
  places.reserve(rows.size() - first);
  std::size_t end = first;
  for (std::size_t i = first; i < rows.size(); ++i) {
    const auto [found, added] = places.try_emplace(merge_key(rows[i]), end);
    if (!added) {
      absorb(rows[found->second], rows[i]);
    } else if (end++ != i) {
      rows[end - 1] = std::move(rows[i]);
    }
  }
  rows.resize(end);
}

// Brings rows under a cap in steps. Each step sets the heaviest aside as they are, and blurs the
// rest. Steps do nothing once the rows fit.
template <typename AnyRow, typename Score>
class Folding {
 public:
  Folding(std::vector<AnyRow>& rows, std::size_t cap, Score score)
      : rows_(rows), cap_(cap), score_(std::move(score)) {}

  // Keeps that percentage of the cap.
  template <typename Blur>
  void step(std::size_t percent, Blur blur) {
    if (rows_.size() <= cap_) return;
    const auto first = rows_.begin() + static_cast<std::ptrdiff_t>(kept_);
    kept_ += cap_ * percent / 100;
    const auto rest = rows_.begin() + static_cast<std::ptrdiff_t>(kept_);
    std::nth_element(first, rest, rows_.end(),
                     [&](const AnyRow& a, const AnyRow& b) { return score_(a) > score_(b); });
    std::for_each(rest, rows_.end(), blur);
    merge_tail(rows_, kept_);
  }

  // A row that was coarse already may have been kept beside its like.
  void finish() {
    if (kept_ > 0) merge_tail(rows_, 0);
  }

 private:
  std::vector<AnyRow>& rows_;
  std::size_t cap_;
  Score score_;
  std::size_t kept_ = 0;
};

// Weighs a row against the square root of its module's time, so that a quiet module keeps its
// hottest stacks beside a busy one.
auto fair_score(const std::vector<Row>& rows) {
  std::vector<double> scale;
  for (const Row& row : rows) {
    if (row.charged >= scale.size()) scale.resize(row.charged + 1);
    scale[row.charged] += static_cast<double>(row.weight.time);
  }
  for (double& time : scale) time = 1 / std::sqrt(std::max(time, 1.0));
  return [scale = std::move(scale)](const Row& row) {
    return static_cast<double>(row.weight.time) * scale[row.charged];
  };
}

// Guest time has one marker for a stack, which is as short as any outline.
StackId outline_of(const Row& row, Coarsener& coarsener) {
  return row.context == Context::guest ? coarsener.outline_and_leaf(row.stack)
                                       : coarsener.outline(row.stack);
}

bool counts_vcpus(Trace trace) { return trace == Trace::vm_exits || trace == Trace::vm_time; }

}  // namespace

void merge_rows(std::vector<Row>& rows) { merge_tail(rows, 0); }
void merge_rows(std::vector<TimedRow>& rows) { merge_tail(rows, 0); }

void fold_rows(std::vector<Row>& rows, std::size_t cap, Coarsener& coarsener) {
  if (rows.size() <= cap) return;
  Folding folding(rows, cap, fair_score(rows));
  folding.step(20, [&](Row& row) { row.stack = coarsener.functions_only(row.stack); });
  folding.step(35, [&](Row& row) { row.stack = coarsener.outline_and_leaf(row.stack); });
  folding.step(25, [&](Row& row) { row.stack = outline_of(row, coarsener); });
  folding.step(8, [&](Row& row) { row.thread = coarsener.process_name(row.thread); });
  folding.step(7, [&](Row& row) { row.thread = coarsener.other_process(); });
  folding.step(0, [&](Row& row) { row.cpu = kAnyCpu; });
  folding.finish();
}

void fold_trace(TimedTable& table, std::size_t cap, Coarsener& coarsener) {
  if (table.rows.size() <= cap) return;

  Folding folding(table.rows, cap, [](const TimedRow& row) { return row.timing.total; });
  folding.step(45, [&](TimedRow& row) {
    row.key.stack = coarsener.outline(row.key.stack);
    row.key.thread = coarsener.process(row.key.thread);
    row.key.waker = kNone;
    row.key.number = 0;
  });
  folding.step(25, [&](TimedRow& row) {
    if (row.key.thread != kNone) row.key.thread = coarsener.other_process();
    if (!counts_vcpus(table.trace)) row.key.cpu = 0;
  });
  folding.step(20, [&](TimedRow& row) { row.key.cpu = 0; });

  folding.finish();
}

void drop_dimensions(Window& window, const Resolution& resolution, Coarsener& coarsener) {
  for (Row& row : window.rows) {
    row.thread = coarsener.at_resolution(row.thread, resolution);
    if (!resolution.cpus) row.cpu = kAnyCpu;
  }
  for (TimedTable& table : window.traces) {
    for (TimedRow& row : table.rows) {
      row.key.thread = coarsener.at_resolution(row.key.thread, resolution);
      row.key.waker = coarsener.at_resolution(row.key.waker, resolution);
      if (!resolution.cpus && !counts_vcpus(table.trace)) row.key.cpu = 0;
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
  Folding folding(summary, cap, fair_score(summary));
  folding.step(75, [&](Row& row) { row.stack = outline_of(row, coarsener); });
  folding.finish();
  return summary;
}

}  // namespace kheat
