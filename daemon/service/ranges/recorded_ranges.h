#pragma once

#include "daemon/model/archive.h"
#include "daemon/service/ranges/live_ranges.h"

namespace kheat {

// Answers over a range of a recording: once, or for a follower stretch by stretch, as fast as it
// reads. Call it on the query pool.
void answer_recorded(const Archive& archive, const v1::Range& range, const CallPtr& call,
                     RangeAnswer answer);

}  // namespace kheat
