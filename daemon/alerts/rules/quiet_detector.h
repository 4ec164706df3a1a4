#pragma once

#include <array>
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
  // Kinds of rows that are cheap to tell. All that a rule counts is of one of these kinds.
  enum Rows : std::uint8_t { kInModules, kWithSigns, kInKernel, kAll, kKindsOfRows };
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  bool is_busy(const Window& window) const;

  // The lowest threshold of the rules on each kind.
  std::array<double, kKindsOfRows> least_cores_{kNever, kNever, kNever, kNever};
  Signs signs_ = 0;  // of the findings that rules watch
  bool cpu_time_only_ = true;
  Nanos longest_span_{};
  WallTime last_end_{};
  WallTime busy_until_{};
};

}  // namespace kheat
