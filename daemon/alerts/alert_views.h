#pragma once

#include <cstdint>
#include <vector>

#include "daemon/alerts/alert_log.h"
#include "daemon/alerts/rules/rule_reach.h"
#include "daemon/query/engine/query_input.h"

// Answers about alerts. Any thread.
namespace kheat {

inline constexpr int kMostRequestPatterns = 100;  // in each list
using RequestPatterns =
    std::pair<SubjectKey, const google::protobuf::RepeatedPtrField<std::string>*>;

// A request's lists, without the empty ones. Throws UsageError for one that is too long.
SubjectPatterns patterns_of(std::initializer_list<RequestPatterns> lists);

// The subjects whose alerts are asked for; empty for all. Throws UsageError for any other filter.
SubjectPatterns subjects_asked_by(const v1::AlertsRequest& request);

bool was_open_in(const v1::Alert& alert, TimeRange range);

// The code that rules could have seen.
class KnownCode {
 public:
  void add(const std::vector<LoadedImage>& loaded);
  // What is loaded now, and what came or went in the range.
  void add(const QueryInput& input);
  // What ran.
  void add(const Window& window);
  void add(std::set<AlertSubject> names) { names_.merge(names); }

  const std::set<AlertSubject>& names() const { return names_; }

 private:
  std::set<AlertSubject> names_{{ImageKind::vmlinux, "vmlinux"}};
  std::weak_ptr<const Catalog> catalog_;
};

void mark_untested(v1::AlertsAnswer& answer, const std::string& sentence);
void mark_blind(v1::AlertsAnswer& answer, const AlertRule& rule);

// Says which enabled rules cannot fire on this host, and marks them blind.
void mark_unable_rules(v1::AlertsAnswer& answer, const std::vector<AlertRule>& rules,
                       const RuleHost& host);

// Says which of the subjects that are asked for no enabled rule tests.
void mark_unwatched(v1::AlertsAnswer& answer, const SubjectPatterns& asked,
                    std::vector<AlertRule> rules, const KnownCode& known);

// The rules with their states, and the alerts in the log that changed after `revision`, or all of
// them if it is not given.
v1::AlertsAnswer list_alerts(const AlertLog& alert_log, const std::vector<AlertRule>& rules,
                             std::optional<std::uint64_t> revision = {});

// Keeps the rows that match and were open at some time in the range, and then `limit` of them.
void select_alerts(v1::AlertsAnswer& answer, const SubjectPatterns& asked, TimeRange range,
                   std::uint32_t limit);

}  // namespace kheat
