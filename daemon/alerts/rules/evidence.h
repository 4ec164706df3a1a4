#pragma once

#include "daemon/alerts/rules/rule_costs.h"
#include "daemon/model/archive.h"
#include "kheat/v1/alerts.pb.h"

namespace kheat {

// Whether the function is the subject's own code. A subsystem, a cgroup, a finding and the core
// kernel have none.
bool is_code_of(const AlertSubject& subject, const Catalog& catalog, FunctionId function);

// What a subject was doing in a range, of the rows that the rule looks at. It reads the range's
// last minute at most, and the result takes a few kilobytes.
v1::Evidence gather_evidence(const Archive& archive, const AlertRule& rule,
                             const AlertSubject& subject, TimeRange range);

// Adds the loads and unloads from five minutes before the range until its end.
void add_code_changes(const Archive& archive, const AlertSubject& subject, TimeRange range,
                      v1::Evidence& evidence);

v1::Gist gist_of(const AlertSubject& subject, const v1::Evidence& evidence);

}  // namespace kheat
