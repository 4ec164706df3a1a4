#pragma once

#include <endian.h>

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "common/text.h"

namespace kheat {

// Finds the value of the most specific pattern that matches a text. A pattern is a whole text, or a
// prefix that ends in *. O(log n).
class PatternTable {
 public:
  struct Row {
    std::string_view value;
    std::string_view patterns;  // between spaces
  };

  // The rows' text must outlive the table.
  template <typename Rows>
  explicit PatternTable(const Rows& rows) {
    for (const Row& row : rows) {
      for (std::string_view pattern : split_words(row.patterns)) {
        const bool is_prefix = pattern.ends_with('*');
        if (is_prefix) pattern.remove_suffix(1);
        (is_prefix ? prefixes_ : wholes_).push_back({Key(pattern), row.value});
      }
    }
    std::ranges::sort(prefixes_, {}, &Entry::key);
    std::ranges::sort(wholes_, {}, &Entry::key);
  }

  // Empty if no pattern matches.
  std::string_view find(std::string_view text) const {
    const Key whole_key(text);
    const auto whole = std::ranges::lower_bound(wholes_, whole_key, {}, &Entry::key);
    if (whole != wholes_.end() && whole->key == whole_key) return whole->value;
    while (true) {
      const auto after = std::ranges::upper_bound(prefixes_, Key(text), {}, &Entry::key);
      if (after == prefixes_.begin()) return {};
      const Entry& entry = *(after - 1);
      if (text.starts_with(entry.key.text)) return entry.value;
      // A prefix that matches sorts before this one, so it lies within what the two have in common.
      text = {text.begin(), std::ranges::mismatch(text, entry.key.text).in1};
    }
  }

 private:
  // Sorts as its text does. Every function of the kernel is looked up at the start, and `head`
  // settles most comparisons without a call.
  struct Key {
    explicit Key(std::string_view whole) : text(whole) {
      text.copy(reinterpret_cast<char*>(&head), sizeof head);
      head = be64toh(head);
    }
    bool operator==(const Key& other) const = default;
    std::strong_ordering operator<=>(const Key& other) const {
      return head != other.head ? head <=> other.head : text <=> other.text;
    }

    std::uint64_t head = 0;  // the first bytes
    std::string_view text;
  };

  struct Entry {
    Key key;
    std::string_view value;
  };

  std::vector<Entry> prefixes_;
  std::vector<Entry> wholes_;
};

}  // namespace kheat
