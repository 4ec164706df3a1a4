#pragma once

#include <algorithm>
#include <cstdint>

namespace kheat {

// Cuts a vector or a repeated field to a request's `limit` (0: none). Returns how many it cut.
template <typename Rows>
std::uint32_t keep_first(Rows& rows, std::uint32_t limit) {
  const auto size = static_cast<std::uint32_t>(rows.size());
  if (limit == 0 || size <= limit) return 0;
  rows.erase(rows.begin() + limit, rows.end());
  return size - limit;
}

// The same, once the rows are in order.
template <typename Rows, typename Before>
std::uint32_t keep_first(Rows& rows, std::uint32_t limit, const Before& before) {
  if constexpr (requires { rows.pointer_begin(); }) {
    std::stable_sort(rows.pointer_begin(), rows.pointer_end(),
                     [&](const auto* a, const auto* b) { return before(*a, *b); });
  } else {
    std::stable_sort(rows.begin(), rows.end(), before);
  }
  return keep_first(rows, limit);
}

}  // namespace kheat
