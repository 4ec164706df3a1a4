#pragma once

#include <vector>

#include "daemon/model/window.h"

namespace kheat {

struct TimelineSteps {
  Nanos length{};                 // of all but the first and the last, which may be shorter
  std::vector<TimeRange> ranges;  // at least one, and without gaps
};

// Divides the part of a range that an archive's `extent` covers into at most 241 steps. They end on
// round times, and each holds whole windows of that length.
TimelineSteps steps_over(TimeRange range, TimeRange extent, Nanos window);

}  // namespace kheat
