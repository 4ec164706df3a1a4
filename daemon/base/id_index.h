#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace kheat {

// A hash index over a table that its user holds. A slot is 4 bytes: an entry's id, and above it
// some bits of the entry's hash, so a lookup seldom reads any entry but the one that it finds. The
// indexes of a large host's second then fit into a CPU's own cache, as maps of whole keys do not.
// Hashes must vary in all their bits. No id is 0. One thread.
class IdIndex {
 public:
  // Makes room for that many entries. Call it while the index is empty.
  void reserve(std::size_t entries) {
    if (used_ == 0) slots_.assign(std::bit_ceil(2 * entries + 2), 0);
  }

  // The id for which `is_wanted(id)` holds. If there is none, adds `next` and returns that.
  // `hash_of(id)` gives the hash of an entry that was added earlier.
  template <typename IsWanted, typename HashOf>
  std::uint32_t find_or_add(std::uint64_t hash, std::uint32_t next, IsWanted is_wanted,
                            HashOf hash_of) {
    if (2 * used_ >= slots_.size() || next > id_mask_) [[unlikely]] {
      rebuild(next, hash_of);
    }
    const std::uint32_t tag = tag_of(hash);
    std::size_t at = home_of(hash);
    for (; slots_[at] != 0; at = after(at)) {
      const std::uint32_t id = slots_[at] ^ tag;
      if (id <= id_mask_ && is_wanted(id)) return id;
    }
    slots_[at] = tag | next;
    ++used_;
    return next;
  }

  // For a caller that knows its next hashes: first fetch the slot, and some lookups later the entry
  // that likely_id() gives, which is 0 if there is none.
  [[gnu::always_inline]] void prefetch(std::uint64_t hash) const {
    if (!slots_.empty()) __builtin_prefetch(&slots_[home_of(hash)]);
  }
  std::uint32_t likely_id(std::uint64_t hash) const {
    if (slots_.empty() || slots_[home_of(hash)] == 0) return 0;
    const std::uint32_t id = slots_[home_of(hash)] ^ tag_of(hash);
    return id <= id_mask_ ? id : 0;
  }

 private:
  static constexpr std::size_t kFewestSlots = 16;

  std::uint32_t tag_of(std::uint64_t hash) const {
    return static_cast<std::uint32_t>(hash >> 32U) & ~id_mask_;
  }
  std::size_t home_of(std::uint64_t hash) const { return hash & (slots_.size() - 1); }
  std::size_t after(std::size_t at) const { return (at + 1) & (slots_.size() - 1); }

  template <typename HashOf>
  [[gnu::noinline]] void rebuild(std::uint32_t next, HashOf hash_of) {
    const std::uint32_t old_mask = id_mask_;
    while (next > id_mask_) id_mask_ = id_mask_ << 2U | 3U;
    const std::size_t size = std::max({kFewestSlots, slots_.size(), std::bit_ceil(4 * used_)});
    for (const std::uint32_t slot : std::exchange(slots_, std::vector<std::uint32_t>(size))) {
      if (slot == 0) continue;
      const std::uint64_t hash = hash_of(slot & old_mask);
      std::size_t at = home_of(hash);
      while (slots_[at] != 0) at = after(at);
      slots_[at] = tag_of(hash) | (slot & old_mask);
    }
  }

  std::vector<std::uint32_t> slots_;
  std::size_t used_ = 0;
  std::uint32_t id_mask_ = (1U << 20U) - 1;
};

// Finds an entry in a table, or appends it, and returns its id. Entry 0 is not looked at.
template <typename Entry, typename Key, typename Hash>
std::uint32_t intern(std::vector<Entry>& table, IdIndex& index, Key&& key, Hash hash) {
  const auto next = static_cast<std::uint32_t>(table.size());
  const std::uint32_t id = index.find_or_add(
      hash(key), next, [&](std::uint32_t known) { return table[known] == key; },
      [&](std::uint32_t known) { return hash(table[known]); });
  if (id == next) table.emplace_back(std::forward<Key>(key));
  return id;
}

}  // namespace kheat
