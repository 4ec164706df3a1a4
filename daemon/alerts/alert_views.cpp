#include "daemon/alerts/alert_views.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "daemon/query/filter.h"
#include "daemon/query/scan.h"

namespace kheat {
namespace {

constexpr Needs kChargesOnly{.processes = false, .functions = false};
constexpr int kMostPatterns = 100;

bool was_open_in(const v1::Alert& alert, TimeRange range) {
  return alert.started_unix_ns() <= range.to &&
         (is_open(alert) || alert.ended_unix_ns() > range.from);
}

bool became_usual(const v1::Alert& alert) {
  return alert.usual_unknown() &&
         alert.ended_unix_ns() - alert.started_unix_ns() >= RuleTracker::kProbation;
}

AlertRule described_rule(const v1::TryRuleRequest& request) {
  AlertRule rule{.name = "trial", .above = parse_threshold(request.above())};
  if (request.modules_size() + request.exclude_size() > kMostPatterns) {
    throw UsageError("the rule has too many patterns",
                     fmt::format("the limit is {}", kMostPatterns));
  }
  if (!request.modules().empty()) {
    rule.modules.assign(request.modules().begin(), request.modules().end());
  }
  rule.exclude.assign(request.exclude().begin(), request.exclude().end());
  if (!request.floor().empty()) set_floor(rule, request.floor());
  if (!request.cpus().empty()) set_cpus(rule, request.cpus());
  if (!request.contexts().empty()) {
    set_contexts(rule, {request.contexts().begin(), request.contexts().end()});
  }
  if (request.lasting_ns() != 0) rule.span = request.lasting_ns();
  if (rule.span < kSecond || rule.span > kLongestRuleSpan) {
    throw UsageError("a rule's load must last from 1 s to 1 h", {}, "try --lasting 10s");
  }
  return rule;
}

std::string rule_state(const AlertRule& rule, const AlertBook& book) {
  std::string state = rule.enabled ? "ok" : "disabled";
  for (const AlertBook::Entry& entry : book.entries()) {
    if (entry.alert.rule() == rule.name && is_open(entry.alert) && state != "firing") {
      state = entry.alert.state();
    }
  }
  return state;
}

}  // namespace

RuleTracker tracker_with_history(const AlertRule& rule, const Archive& archive, WallTime until,
                                 const AlertBook& book) {
  RuleTracker tracker(rule);
  // History drops the CPU after an hour.
  const Nanos memory = rule.cpus ? 30 * kMinute : RuleTracker::kMemory;
  Needs needs = kChargesOnly;
  needs.cpus = rule.cpus.has_value();
  archive.scan({until - memory, until}, needs, [&](const WindowPtr& window) {
    tracker.learn(*window, [&](const ModuleName& module) {
      return std::any_of(book.entries().begin(), book.entries().end(), [&](const auto& entry) {
        return was_open_in(entry.alert, {window->start, window->end}) &&
               !became_usual(entry.alert) && entry.alert.module() == module.name &&
               entry.alert.rule() == rule.name;
      });
    });
    return true;
  });
  return tracker;
}

std::vector<AlertRule> rules_to_try(const v1::TryRuleRequest& request,
                                    const std::vector<AlertRule>& configured) {
  if (!request.above().empty()) return {described_rule(request)};
  if (request.name().empty()) return configured;
  std::vector<std::string> names;
  for (const AlertRule& rule : configured) {
    if (rule.name == request.name()) return {rule};
    names.push_back(rule.name);
  }
  throw UsageError(fmt::format("there is no rule called \"{}\"", request.name().substr(0, 80)),
                   fmt::format("the configuration has: {}", fmt::join(names, ", ")),
                   "name one of those, or describe a rule with --above");
}

v1::AlertsAnswer try_rules(const std::vector<AlertRule>& rules, const Source& source) {
  AlertBook book;
  Needs needs = kChargesOnly;
  needs.step = kSecond;
  std::vector<RuleTracker> trackers;
  for (const AlertRule& rule : rules) {
    if (rule.cpus) require_dimension(source, Dimension::cpu, "a rule on single CPUs");
    needs.cpus = needs.cpus || rule.cpus;
    trackers.push_back(tracker_with_history(rule, source.archive, source.range.from, book));
  }
  const v1::Coverage coverage = scan_windows(source, needs, [&](const WindowPtr& window) {
    for (RuleTracker& tracker : trackers) {
      for (const Transition& step : tracker.observe(*window)) book.apply(tracker.rule(), step);
    }
  });
  v1::AlertsAnswer answer = list_alerts(book, rules);
  *answer.mutable_coverage() = coverage;
  answer.set_trial(true);
  answer.set_omitted(static_cast<std::uint32_t>(book.forgotten()));
  return answer;
}

v1::AlertsAnswer list_alerts(const AlertBook& book, const std::vector<AlertRule>& rules,
                             std::optional<std::uint64_t> revision) {
  v1::AlertsAnswer answer;
  for (const AlertRule& rule : rules) {
    v1::RuleStatus& status = *answer.add_rules();
    status.set_name(rule.name);
    status.set_condition(describe(rule));
    status.set_state(rule_state(rule, book));
  }
  for (const bool open : {true, false}) {
    for (auto entry = book.entries().rbegin(); entry != book.entries().rend(); ++entry) {
      if (is_open(entry->alert) == open && (!revision || entry->revision > *revision)) {
        *answer.add_rows() = entry->alert;
      }
    }
  }
  return answer;
}

void select_alerts(v1::AlertsAnswer& answer, const v1::Filter& filter, TimeRange range,
                   std::uint32_t limit) {
  v1::Filter rest = filter;
  rest.clear_modules();
  rest.clear_kernel();
  if (rest.ByteSizeLong() != 0 || filter.modules_size() > kMostPatterns) {
    throw UsageError("cannot filter alerts that way", "an alert belongs to a module and no more",
                     fmt::format("use --module, up to {} times", kMostPatterns));
  }
  const auto unwanted = [&](const v1::Alert& alert) {
    const auto names_it = [&](const std::string& pattern) {
      return module_matches(pattern, module_of(alert).kind, alert.module());
    };
    // A blind rule may be hiding any module.
    const bool matches = filter.modules().empty() || alert.module().empty() ||
                         std::any_of(filter.modules().begin(), filter.modules().end(), names_it);
    return !matches || !was_open_in(alert, range);
  };
  auto& rows = *answer.mutable_rows();
  rows.erase(std::remove_if(rows.begin(), rows.end(), unwanted), rows.end());
  const auto count = static_cast<std::uint32_t>(rows.size());
  if (limit == 0 || count <= limit) return;
  answer.set_omitted(answer.omitted() + count - limit);
  rows.erase(rows.begin() + limit, rows.end());
}

}  // namespace kheat
