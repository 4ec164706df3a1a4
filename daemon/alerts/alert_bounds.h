#pragma once

#include <map>
#include <string>

#include "daemon/alerts/alert_log.h"
#include "daemon/model/health.h"

// Reports the limits that alerts have met, in the answers that they affect and in status. Unlike
// other bounds, these count no samples, so history does not keep them. Pure functions.
namespace kheat {

// By the rule's name.
using BoundsByRule = std::map<std::string, TrackerBounds>;

// Adds the limits that were met in the range.
void add_alert_bounds(v1::Coverage& coverage, const AlertLog& alert_log, const BoundsByRule& bounds,
                      TimeRange range);

// One sentence for each rule that has a hot module which it may not fire for.
std::vector<std::string> rules_held_back(const BoundsByRule& bounds, WallTime now);

// Reports the limits that were met in the last day, which is what `kheat alerts` lists.
void report_alert_bounds(const AlertLog& alert_log, const BoundsByRule& bounds, WallTime now,
                         Health& health);

}  // namespace kheat
