#pragma once

#include <optional>
#include <string_view>

#include "common/time.h"

namespace kheat {

// Reads a moment as people type it for --since and --until, in any case:
//
//   now, 90s, 1h30m, -5m, "10 min ago"     that long before `now`
//   03:00, 3am, noon                       the last time that the local clock showed it
//   today, yesterday, monday, 2026-12-25,  that day's start, or a time of day if one follows
//   "25 Dec", "Dec 25 2026", 25/12/2026
//   2026-12-25T03:00:00Z, @1798167600      RFC 3339, and seconds since 1970
//
// A time is local unless Z, UTC or an offset follows. Throws UsageError for anything else, and for
// what could mean two moments or none: 03/04/2026, 10.36, 0930, 1M, or a time that daylight saving
// repeats or skips.
WallTime parse_moment(std::string_view text, WallTime now);

// A whole number is seconds. For one that could be meant as a time of day, such as 1036, this is a
// line that says so.
std::optional<std::string> doubt_about_moment(std::string_view text);

struct Stretch {
  WallTime from{};
  std::optional<WallTime> to;
};

// Reads "FROM..TO", "FROM to TO", "FROM+LENGTH" or "FROM". Throws UsageError, also if it is empty.
Stretch parse_stretch(std::string_view text, WallTime now);

}  // namespace kheat
