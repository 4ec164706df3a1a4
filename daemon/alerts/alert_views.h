#pragma once

#include <cstdint>
#include <vector>

#include "daemon/alerts/alert_log.h"
#include "daemon/alerts/rules/rule_reach.h"
#include "daemon/query/engine/query_input.h"

// Answers about alerts. Any thread.
namespace kheat {

// A tracker that has learnt the usual costs from the day before `until`, leaving out the times when
// a module had an alert open in the log.
RuleTracker tracker_with_history(const AlertRule& rule, const Archive& archive, WallTime until,
                                 const AlertLog& alert_log);

// The rule that a request describes, or those of `configured` that it names. Throws UsageError.
std::vector<AlertRule> rules_to_try(const v1::TryRuleRequest& request,
                                    const std::vector<AlertRule>& configured);

// The alerts that the rules would have raised in the input's range. The answer also says which of
// the modules that the rules and `filter` name could not be tested.
v1::AlertsAnswer try_rules(const std::vector<AlertRule>& rules, const QueryInput& input,
                           const v1::Filter& filter = {});

// The code that rules could have seen.
class KnownCode {
 public:
  void add(const std::vector<LoadedImage>& loaded);
  // What is loaded now, and what came or went in the range.
  void add(const QueryInput& input);
  // What ran.
  void add(const Window& window);

  const std::set<ModuleName>& names() const { return names_; }

 private:
  std::set<ModuleName> names_;
  std::weak_ptr<const Catalog> catalog_;
};

// Says which enabled rules cannot fire on this host, and marks them blind.
void mark_unable_rules(v1::AlertsAnswer& answer, const std::vector<AlertRule>& rules,
                       const RuleHost& host);

// Says which of the filter's modules no enabled rule tests.
void mark_unwatched(v1::AlertsAnswer& answer, const v1::Filter& filter,
                    std::vector<AlertRule> rules, const KnownCode& known);

// The rules with their states, and the alerts in the log that changed after `revision`, or all of
// them if it is not given.
v1::AlertsAnswer list_alerts(const AlertLog& alert_log, const std::vector<AlertRule>& rules,
                             std::optional<std::uint64_t> revision = {});

// Keeps the rows that match and were open at some time in the range, and then `limit` of them.
// Throws UsageError for a filter on anything but modules.
void select_alerts(v1::AlertsAnswer& answer, const v1::Filter& filter, TimeRange range,
                   std::uint32_t limit);

}  // namespace kheat
