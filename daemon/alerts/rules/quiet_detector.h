#pragma once

#include <limits>
#include <vector>

#include "daemon/alerts/rules/rule.h"

namespace kheat {

// Spots the windows that can make no rule fire or go blind. Those can wait to be judged together,
// which spares an idle host a thread's wake-up each second. No I/O. O(rows) of a small window.
class QuietDetector {
 public:
  QuietDetector() = default;
  explicit QuietDetector(const std::vector<AlertRule>& rules);

  // Whether the quiet period lasts through this window. Call it with every window, in order. False
  // for the first, and for all if a rule is on another measure than CPU time.
  bool lasts_through(const Window& window);

 private:
  double least_cores_ = std::numeric_limits<double>::infinity();  // the rules' lowest threshold
  bool cpu_time_only_ = true;
  Nanos longest_span_{};
  WallTime last_end_{};
  WallTime busy_until_{};
};

}  // namespace kheat
