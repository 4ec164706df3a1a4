#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <utility>
#include <vector>

#include "daemon/base/hash.h"
#include "daemon/base/id_index.h"
#include "daemon/fold/coarsener.h"

// What every way of folding is made of. A kind of row takes part through key_in(), set_key() and
// absorb().
namespace kheat::fold_steps {

inline const RowKey& key_in(const Row& row) { return row.key(); }
inline const TableKey& key_in(const TableRow& row) { return row.key; }

inline void set_key(Row& row, const RowKey& key) { row = {key, row.weight}; }
inline void set_key(TableRow& row, const TableKey& key) { row.key = key; }

inline void absorb(Row& into, const Row& row) { into.weight += row.weight; }
inline void absorb(TableRow& into, const TableRow& row) { into.amounts.add(row.amounts); }

struct KeyHash {
  static std::size_t of(std::initializer_list<std::uint64_t> fields) {
    std::size_t hash = 0;
    for (const std::uint64_t field : fields) hash = mix_into(hash, field);
    return mix_into(hash, 0);
  }
  std::size_t operator()(const RowKey& k) const {
    return hash_words(id_pair(k.stack, k.thread),
                      id_pair(k.charged, k.work) ^ id_pair(k.cpu, static_cast<unsigned>(k.context))
                                                       << 16U);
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
  IdIndex places;  // counted from 1
  places.reserve(rows.size() - first);
  const auto hash_at = [&](std::size_t place) { return KeyHash{}(key_in(rows[place - 1])); };
  constexpr std::size_t kAhead = 12;
  std::size_t end = first;
  for (std::size_t i = first; i < rows.size(); ++i) {
    if (i + kAhead <= rows.size()) places.prefetch(hash_at(i + kAhead));
    const auto is_alike = [&](std::size_t place) {
      return key_in(rows[place - 1]) == key_in(rows[i]);
    };
    const std::size_t place = places.find_or_add(hash_at(i + 1), end + 1, is_alike, hash_at);
    if (place <= end) {
      absorb(rows[place - 1], rows[i]);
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
inline auto fair_score(const std::vector<Row>& rows, const Catalog& catalog) {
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
inline StackId outline_of(const RowKey& key, Coarsener& coarsener) {
  return key.context == Context::guest ? coarsener.outline_and_leaf(key.stack)
                                       : coarsener.outline(key.stack);
}

}  // namespace kheat::fold_steps
