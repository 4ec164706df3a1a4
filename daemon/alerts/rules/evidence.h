#pragma once

#include "daemon/alerts/rules/rule_costs.h"
#include "daemon/model/archive.h"
#include "kheat/v1/alerts.pb.h"

namespace kheat {

// What a module was doing in a range, of the rows that the rule looks at. It reads the range's
// last minute at most, and the result takes a few kilobytes.
v1::Evidence gather_evidence(const Archive& archive, const AlertRule& rule,
                             const ModuleName& module, TimeRange range);

}  // namespace kheat
