#pragma once

#include "daemon/model/window.h"

namespace kheat {

inline bool overlap(TimeRange a, TimeRange b) { return a.from < b.to && b.from < a.to; }

// Whether a scan of the range visits the window.
inline bool belongs_to(const Window& window, TimeRange range) {
  const WallTime middle = window.start + (window.end - window.start) / 2;
  return middle >= range.from && middle < range.to;
}

}  // namespace kheat
