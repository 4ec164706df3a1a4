#pragma once

#include <map>
#include <string>

#include "daemon/alerts/alert_log.h"
#include "daemon/model/health.h"

// The limits on alerts, in the answers that they hurt and in status. They count no samples, so
// history does not keep them. Pure functions.
namespace kheat {

// By the rule's name.
using BoundsByRule = std::map<std::string, TrackerBounds>;

// Names those that were met in the range.
void add_alert_bounds(v1::Coverage& coverage, const AlertLog& alert_log, const BoundsByRule& bounds,
                      TimeRange range);

// One sentence for each rule that has a hot module which it may not fire for.
std::vector<std::string> rules_held_back(const BoundsByRule& bounds, WallTime now);

// Those that were met in the day that `kheat alerts` lists.
void report_alert_bounds(const AlertLog& alert_log, const BoundsByRule& bounds, WallTime now,
                         Health& health);

}  // namespace kheat
