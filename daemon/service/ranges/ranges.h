#pragma once

#include <optional>

#include "daemon/model/window.h"
#include "kheat/v1/common.pb.h"

// What a request's Range means. Pure functions.
namespace kheat {

// Throws UsageError for a range that contradicts itself.
void check_range(const v1::Range& range);

// The end that a range states: `until`, or `since` plus `for`.
std::optional<WallTime> stated_end(const v1::Range& range);

// Whether the range starts at the moment of asking.
bool starts_now(const v1::Range& range);

// A range that samples on from `since` starts no earlier than the oldest window, so that `for` is
// not spent on time before the daemon ran.
v1::Range from_oldest(v1::Range range, WallTime oldest);

// A range of the live daemon, whose newest window ends at `newest`.
TimeRange resolve_live(const v1::Range& range, Nanos usual, WallTime newest);

// A range of a recording: by default, all of it. Throws UsageError for one that lies ahead.
TimeRange resolve_recorded(const v1::Range& range, TimeRange extent);

// Whether a window that ends at `end` completes the follower's stretch that starts at `from`.
// Stretches keep to whole seconds, as windows do.
bool stretch_is_over(const v1::Range& range, WallTime from, WallTime end);

// Whether some of the range is yet to come.
bool reaches_ahead(const v1::Range& range);

}  // namespace kheat
