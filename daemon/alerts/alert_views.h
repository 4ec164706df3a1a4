#pragma once

#include <cstdint>
#include <vector>

#include "daemon/alerts/alert_book.h"
#include "daemon/query/source.h"

// Answers about alerts. Any thread.
namespace kheat {

// A tracker that knows the usual costs of the day before `until`, outside the book's alerts.
RuleTracker tracker_with_history(const AlertRule& rule, const Archive& archive, WallTime until,
                                 const AlertBook& book);

// The rule that a request describes, or those of `configured` that it names. Throws UsageError.
std::vector<AlertRule> rules_to_try(const v1::TryRuleRequest& request,
                                    const std::vector<AlertRule>& configured);

// What the rules would have raised in the source's range.
v1::AlertsAnswer try_rules(const std::vector<AlertRule>& rules, const Source& source);

// The rules with their states, and every alert in the book that changed after `revision`; without
// one, every alert.
v1::AlertsAnswer list_alerts(const AlertBook& book, const std::vector<AlertRule>& rules,
                             std::optional<std::uint64_t> revision = {});

// Keeps the rows that match and were open at some time in the range, and then `limit` of them.
// Throws UsageError for a filter on anything but modules.
void select_alerts(v1::AlertsAnswer& answer, const v1::Filter& filter, TimeRange range,
                   std::uint32_t limit);

}  // namespace kheat
