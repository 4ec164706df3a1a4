#pragma once

#include <vector>

#include "daemon/alerts/alert_log.h"
#include "daemon/query/engine/query_input.h"

// Runs rules over the past. Any thread.
namespace kheat {

// A tracker that has learnt the usual costs from the day before `until`, leaving out the times when
// a subject had an alert open in the log.
RuleTracker tracker_with_history(const AlertRule& rule, const Archive& archive, WallTime until,
                                 const AlertLog& alert_log);

// The rule that a request describes, or those of `configured` that it names. Throws UsageError.
std::vector<AlertRule> rules_to_try(const v1::TryRuleRequest& request,
                                    const std::vector<AlertRule>& configured);

// The alerts that the rules would have raised in the input's range. The answer also says which of
// the subjects that the rules and `asked` name could not be tested.
v1::AlertsAnswer try_rules(const std::vector<AlertRule>& rules, const QueryInput& input,
                           const SubjectPatterns& asked = {});

}  // namespace kheat
