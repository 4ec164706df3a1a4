#include "daemon/alerts/rules/quiet_detector.h"

#include <algorithm>

#include "daemon/alerts/rules/rule_costs.h"
#include "daemon/alerts/rules/rule_tracker.h"
#include "daemon/model/bounds.h"
#include "daemon/query/findings/finding_rules.h"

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

}  // namespace

QuietDetector::QuietDetector(const std::vector<AlertRule>& rules) {
  for (const AlertRule& rule : rules) {
    Rows rows = kAll;
    if (rule.has(SubjectKey::finding)) {
      rows = kWithSigns;
      for (const FindingRule& finding : finding_rules()) {
        if (rule.watches({SubjectKey::finding, std::string(finding.id)})) {
          signs_ |= finding.signs | finding.brings | finding.symptom.brings;
        }
      }
    } else if (rule.has(SubjectKey::module) && !rule.watches({ImageKind::vmlinux, "vmlinux"})) {
      rows = kInModules;
    } else if (rule.has(SubjectKey::module) || rule.has(SubjectKey::subsystem)) {
      rows = kInKernel;
    }
    least_cores_.at(rows) = std::min(least_cores_.at(rows), least_cores_for(rule));
    cpu_time_only_ = cpu_time_only_ && rule.measure == kCpuTime && !watches_withheld_time(rule);
    longest_span_ = std::max(longest_span_, rule.span);
  }
}

bool QuietDetector::is_busy(const Window& window) const {
  if (window.rows.size() > kMostRowsWhileQuiet) return true;
  std::array<Nanos, kKindsOfRows> times{};
  for (const Row& row : window.rows) {
    const Nanos time(row.weight.value);
    const Work& work = window.catalog->works[row.work];
    if (work.builtin != kNone || is_loadable(window.catalog->images[row.charged].kind)) {
      times[kInModules] += time;
    }
    if ((work.signs & signs_) != 0) times[kWithSigns] += time;
    if (in_kernel(row.context)) times[kInKernel] += time;
    times[kAll] += time;
  }
  // With frequency = "auto", a cost that is near a threshold must raise the rate at once.
  const double share = window.rates.varies() ? RuleTracker::kNearShare : 1;
  return !std::ranges::equal(times, least_cores_, [&](Nanos time, double least) {
    return !(to_seconds(time) > share * least * to_seconds(window.covered));
  });
}

bool QuietDetector::lasts_through(const Window& window) {
  if (!cpu_time_only_) return false;
  const Nanos missing = window.end - last_end_ - window.covered;
  last_end_ = window.end;
  // A rule can fire for as long as a busy window is in its span.
  if (is_busy(window)) busy_until_ = window.end + longest_span_;
  return missing < kSecond && !window.kernel_hidden &&
         !window.bounds.contains(Bound::counter_starved) && window.start > busy_until_;
}

}  // namespace kheat
