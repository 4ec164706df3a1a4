#include "daemon/alerts/rules/quiet_detector.h"

#include <algorithm>

#include "daemon/model/bounds.h"

namespace kheat {
namespace {

// A larger window is judged at once: the wake-up is a small part of its cost, and queuing several
// would take memory.
constexpr std::size_t kMostRowsWhileQuiet = 500;

// A lower bound on the rule's threshold, in cores. A share of the host is at least that share of
// one CPU.
double least_cores_for(const AlertRule& rule) {
  if (rule.above.unit == Threshold::Unit::cycles) return 0;
  if (rule.above.unit == Threshold::Unit::usual) return rule.floor.value_or(kLeastFloor).value;
  return rule.above.value;
}

Nanos time_in_modules(const Window& window) {
  Nanos time{};
  for (const Row& row : window.rows) {
    if (is_loadable(window.catalog->images[row.charged].kind)) time += Nanos(row.weight.value);
  }
  return time;
}

}  // namespace

QuietDetector::QuietDetector(const std::vector<AlertRule>& rules) {
  for (const AlertRule& rule : rules) {
    least_cores_ = std::min(least_cores_, least_cores_for(rule));
    cpu_time_only_ = cpu_time_only_ && rule.measure == kCpuTime;
    longest_span_ = std::max(longest_span_, rule.span);
  }
}

bool QuietDetector::lasts_through(const Window& window) {
  if (!cpu_time_only_) return false;
  const Nanos missing = window.end - last_end_ - window.covered;
  last_end_ = window.end;
  if (window.rows.size() > kMostRowsWhileQuiet ||
      to_seconds(time_in_modules(window)) > least_cores_ * to_seconds(window.covered)) {
    // A rule can fire for as long as this window is in its span.
    busy_until_ = window.end + longest_span_;
  }
  return missing < kSecond && !window.kernel_hidden &&
         !window.bounds.contains(Bound::counter_starved) && window.start > busy_until_;
}

}  // namespace kheat
