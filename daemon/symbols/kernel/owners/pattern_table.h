#pragma once

#include <algorithm>
#include <cstddef>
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
        (is_prefix ? prefixes_ : wholes_).push_back({pattern, row.value});
      }
    }
    std::ranges::sort(prefixes_, {}, &Entry::text);
    std::ranges::sort(wholes_, {}, &Entry::text);
  }

  // Empty if no pattern matches.
  std::string_view find(std::string_view text) const {
    const auto whole = std::ranges::lower_bound(wholes_, text, {}, &Entry::text);
    if (whole != wholes_.end() && whole->text == text) return whole->value;
    while (true) {
      const auto after = std::ranges::upper_bound(prefixes_, text, {}, &Entry::text);
      if (after == prefixes_.begin()) return {};
      const Entry& entry = *(after - 1);
      if (text.starts_with(entry.text)) return entry.value;
      // A prefix that matches sorts before this one, so it lies within what the two have in common.
      text = {text.begin(), std::ranges::mismatch(text, entry.text).in1};
    }
  }

 private:
  struct Entry {
    std::string_view text;
    std::string_view value;
  };

  std::vector<Entry> prefixes_;
  std::vector<Entry> wholes_;
};

}  // namespace kheat
