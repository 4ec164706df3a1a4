#pragma once

#include <array>
#include <cstddef>

#include "daemon/model/archive.h"
#include "daemon/store/format/block.h"

namespace kheat {

// One resolution of history. All three are written as time passes, so they overlap: a query takes
// the interior of a long range from a coarse tier, and its edges from a fine one.
struct Tier {
  BlockKind kind;
  Resolution resolution;
  Nanos life;              // 0: as long as history is kept
  std::size_t rows;        // per window; lighter ones are folded
  std::size_t table_rows;  // per window and table
};

inline constexpr std::array kTiers{
    Tier{BlockKind::seconds, {kSecond, true, true, true}, kHour, 50'000, 8000},
    Tier{BlockKind::minutes, {kMinute, false, false, true}, kDay, 6000, 600},
    Tier{BlockKind::ten_minutes, {10 * kMinute, false, false, false}, 0ns, 6000, 600},
};

inline bool holds_windows(BlockKind kind) { return kind <= BlockKind::ten_minutes; }
inline std::size_t tier_number(BlockKind kind) { return static_cast<std::size_t>(kind); }

// The start of the stretch of that length in which a time lies.
inline WallTime round_down(WallTime time, Nanos length) {
  return time - time.time_since_epoch() % length;
}

}  // namespace kheat
