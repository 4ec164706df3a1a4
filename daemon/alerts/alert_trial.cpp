#include "daemon/alerts/alert_trial.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <iterator>

#include "common/error.h"
#include "common/glob.h"
#include "common/text.h"
#include "daemon/alerts/alert_bounds.h"
#include "daemon/alerts/alert_views.h"
#include "daemon/query/engine/bounds_met.h"
#include "daemon/query/engine/cgroups.h"
#include "daemon/query/engine/scan.h"

namespace kheat {
namespace {

// Each takes a scan of stacks, so a trial looks for incidents only at so many moments: the newest.
constexpr std::size_t kMostConcurrences = 50;

bool became_usual(const v1::Alert& alert) {
  return alert.usual_unknown() &&
         Nanos(alert.ended_unix_ns() - alert.started_unix_ns()) >= RuleTracker::kProbation;
}

AlertRule described_rule(const v1::TryRuleRequest& request) {
  AlertRule rule{.name = "trial"};
  if (!request.measure().empty()) set_measure(rule, request.measure());
  set_above(rule, request.above());
  if (request.exclude_size() > kMostRequestPatterns) {
    throw UsageError("the rule excludes too many patterns",
                     fmt::format("the limit is {}", kMostRequestPatterns), "use a glob");
  }
  set_patterns(rule, patterns_of({{SubjectKey::finding, &request.findings()},
                                  {SubjectKey::function, &request.functions()},
                                  {SubjectKey::module, &request.modules()},
                                  {SubjectKey::subsystem, &request.subsystems()},
                                  {SubjectKey::cgroup, &request.cgroups()}}));
  for (const std::string& pattern : request.modules()) {
    if (!is_beyond_rules(pattern)) continue;
    throw UsageError(fmt::format("rules cannot watch {}", in_quotes(pattern)),
                     "it is not a kernel module or BPF program",
                     fmt::format("see what it cost with: kheat top --module '{}' --since 1h",
                                 pattern.substr(0, 80)));
  }
  set_exclude(rule, {request.exclude().begin(), request.exclude().end()});
  if (!request.floor().empty()) set_floor(rule, request.floor());
  if (!request.cpus().empty()) set_cpus(rule, request.cpus());
  if (!request.contexts().empty()) {
    set_contexts(rule, {request.contexts().begin(), request.contexts().end()});
  }
  if (request.lasting_ns() != 0) rule.span = Nanos(request.lasting_ns());
  if (rule.span < kSecond || rule.span > kLongestRuleSpan) {
    throw UsageError("a rule's load must last from 1 s to 1 h", {}, "try --lasting 10s");
  }
  return rule;
}

// What a trial's windows held: which code, which CPUs, and how much time only as coarse means.
class TrialWindows {
 public:
  explicit TrialWindows(const std::vector<AlertRule>& rules) {
    for (const AlertRule& rule : rules) {
      shortest_span_ = std::min(shortest_span_, rule.span);
      for (const SubjectKey key : {SubjectKey::function, SubjectKey::cgroup}) {
        if (!rule.has(key)) continue;
        for (const std::string& pattern : rule.patterns.at(key)) unmatched_.emplace(key, pattern);
      }
    }
  }

  void add(const Window& window) {
    known.add(window);
    if (window.catalog && catalog_.lock() != window.catalog) {
      catalog_ = window.catalog;
      std::erase_if(unmatched_, [&](const auto& it) {
        return occurs_in(*window.catalog, it.first, it.second);
      });
    }
    lacks_owners_ = lacks_owners_ || lacks_owners(window);
    for (const CpuTally& tally : window.cpus) cpus_.insert(tally.cpu);
    left_out_.insert(window.left_out.begin(), window.left_out.end());
    // A window that closed a little late hides no rise that a rule would fire for.
    if (window.covered <= std::max(2 * kSecond, shortest_span_ / 2)) return;
    coarse_ += window.covered;
    coarsest_ = std::max(coarsest_, window.covered);
  }

  // Why one of a rule's patterns found nothing to test, if it did not.
  std::optional<std::string> why_idle(const AlertRule& rule, SubjectKey key,
                                      const std::string& pattern) const {
    if (unmatched_.contains({key, pattern})) {
      return fmt::format("No sample had the {} {}.", name_of(key), printable(in_quotes(pattern)));
    }
    if (key != SubjectKey::module) return std::nullopt;
    AlertRule on_modules = rule;
    if (rule.key() != key) on_modules = {.patterns = {{key, {pattern}}}};
    return why_untested(key, pattern, {&on_modules, 1}, known.names());
  }

  bool some_lack_owners() const { return lacks_owners_; }

  RuleHost host() const {
    RuleHost host;
    if (cpus_.contains(kAnyCpu)) return host;
    std::ranges::set_union(cpus_, left_out_, std::back_inserter(host.cpus));
    std::ranges::set_difference(left_out_, cpus_, std::back_inserter(host.left_out));
    return host;
  }

  void add_bounds(v1::Coverage& coverage) const {
    if (coarse_ == 0ns) return;
    const auto rounded = [](Nanos time) {
      return format_duration((time + kSecond / 2) / kSecond * kSecond);
    };
    add_bound(coverage, "alerts_means", "",
              fmt::format("{} of this range holds only means of up to {}, so shorter rises "
                          "there are missed.",
                          rounded(coarse_), rounded(coarsest_)));
  }

  KnownCode known;

 private:
  static bool occurs_in(const Catalog& catalog, SubjectKey key, const std::string& pattern) {
    if (key == SubjectKey::cgroup) {
      return std::ranges::any_of(catalog.threads, [&](const Thread& thread) {
        return cgroup_matches(pattern, catalog.labels[thread.cgroup]);
      });
    }
    for (FunctionId id = 1; id < catalog.functions.size(); ++id) {
      if (glob_matches(pattern, catalog.display_name(id))) return true;
    }
    return false;
  }

  Nanos shortest_span_ = kLongestRuleSpan;
  std::set<std::pair<SubjectKey, std::string>> unmatched_;
  std::weak_ptr<const Catalog> catalog_;
  bool lacks_owners_ = false;
  std::set<unsigned> cpus_, left_out_;
  Nanos coarse_{};
  Nanos coarsest_{};
};

void mark_tried_rule(v1::AlertsAnswer& answer, const RuleTracker& tracker,
                     const TrialWindows& seen) {
  const AlertRule& rule = tracker.rule();
  const double covered = answer.coverage().covered_seconds();
  bool blind = !tracker.has_judged();
  if (covered <= 0) {
    mark_untested(answer, "Nothing was sampled in this range.");
  } else if (blind && !rule.measure.trace.empty()) {
    mark_untested(answer, fmt::format("Rule {} tested nothing: it needs {} of traced {}s in one "
                                      "piece. Add \"{}\" to trace.always, or record with --trace.",
                                      rule.name, format_duration(rule.span), rule.measure.noun,
                                      rule.measure.trace));
  } else if (blind && rule.measure.is_event) {
    mark_untested(answer, fmt::format("Rule {} tested nothing: it needs {} of {} in one piece. Add "
                                      "that to trace.events, or record with --event.",
                                      rule.name, format_duration(rule.span), rule.measure.name));
  } else if (blind && !tracker.is_blind()) {
    mark_untested(answer, fmt::format("Rule {} tested nothing: it needs {} of data in one piece.",
                                      rule.name, format_duration(rule.span)));
  }
  const std::vector<RuleFault> faults = faults_of(rule, seen.host());
  for (const RuleFault& fault : faults) {
    mark_untested(answer, fault.what);
    blind = blind || fault.total;
  }
  if (rule.has(SubjectKey::subsystem) && seen.some_lack_owners()) {
    mark_untested(answer, "Samples that an earlier release took have no subsystem.");
  }
  for (const auto& [key, patterns] : rule.patterns) {
    std::size_t idle_patterns = 0;
    for (const std::string& pattern : patterns) {
      const auto why = seen.why_idle(rule, key, pattern);
      if (!why) continue;
      mark_untested(answer, *why);
      ++idle_patterns;
    }
    blind = blind || idle_patterns == patterns.size();
  }
  if (blind) mark_blind(answer, rule);
}

// The alerts that were firing when one of them was raised, and the time to compare them in.
using Concurrence = std::pair<std::vector<FiringAlert>, TimeRange>;

void join_incidents(const QueryInput& input, const std::deque<Concurrence>& concurrences,
                    AlertLog& alert_log) {
  for (const auto& [alerts, range] : concurrences) {
    if (input.cancelled && input.cancelled()) return;
    alert_log.join(alerts_sharing_stacks(input.archive, alerts, range));
  }
}

}  // namespace

RuleTracker tracker_with_history(const AlertRule& rule, const Archive& archive, WallTime until,
                                 const AlertLog& alert_log) {
  RuleTracker tracker(rule);
  Needs needs = needs_of({&rule, 1});
  // History drops the CPU after an hour. A day that summaries cannot answer is read only if the
  // threshold depends on it.
  const bool is_dear =
      (needs.processes || needs.functions) && rule.above.unit != Threshold::Unit::usual;
  const Nanos memory = rule.cpus || is_dear ? 30 * kMinute : RuleTracker::kMemory;
  needs.samples = rule.measure == kCpuTime;
  archive.scan({until - memory, until}, needs, [&](const WindowPtr& window) {
    tracker.learn(*window, [&](const AlertSubject& subject) {
      return std::any_of(
          alert_log.entries().begin(), alert_log.entries().end(), [&](const auto& entry) {
            return was_open_in(entry.alert, {window->start, window->end}) &&
                   !became_usual(entry.alert) && entry.alert.module() == subject.name &&
                   was_raised_by(entry.alert, rule);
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
  throw UsageError(fmt::format("there is no rule called {}", in_quotes(request.name())),
                   fmt::format("the configuration has: {}", fmt::join(names, ", ")),
                   "name one of those, or describe a rule with --above");
}

v1::AlertsAnswer try_rules(const std::vector<AlertRule>& rules, const QueryInput& input,
                           const SubjectPatterns& asked) {
  AlertLog alert_log;
  Needs needs = needs_of(rules);
  needs.step = kSecond;
  std::vector<RuleTracker> trackers;
  for (const AlertRule& rule : rules) {
    if (rule.cpus) require_dimension(input, Dimension::cpu, "a rule on single CPUs");
    trackers.push_back(tracker_with_history(rule, input.archive, input.range.from, alert_log));
  }
  TrialWindows seen(rules);
  std::deque<Concurrence> concurrences;
  seen.known.add(input);
  const v1::Coverage coverage = scan_windows(input, needs, [&](const WindowPtr& window) {
    seen.add(*window);
    const std::uint64_t last_id = alert_log.last_id();
    for (RuleTracker& tracker : trackers) {
      for (const Transition& step : tracker.observe(*window)) alert_log.apply(tracker.rule(), step);
    }
    if (alert_log.last_id() == last_id) return;
    std::vector<FiringAlert> firing = alert_log.firing(rules);
    if (firing.size() < 2) return;
    if (concurrences.size() == kMostConcurrences) concurrences.pop_front();
    concurrences.emplace_back(
        std::move(firing),
        TimeRange{std::min(window->start, window->end - kIncidentSpan), window->end});
  });
  join_incidents(input, concurrences, alert_log);
  v1::AlertsAnswer answer = list_alerts(alert_log, rules);
  *answer.mutable_coverage() = coverage;
  answer.set_trial(true);
  answer.set_omitted(static_cast<std::uint32_t>(alert_log.forgotten()));

  BoundsByRule bounds;
  for (const RuleTracker& tracker : trackers) {
    mark_tried_rule(answer, tracker, seen);
    bounds[tracker.rule().name] = tracker.bounds();
  }
  mark_unwatched(answer, asked, rules, seen.known);
  seen.add_bounds(*answer.mutable_coverage());
  add_alert_bounds(*answer.mutable_coverage(), alert_log, bounds,
                   {wall_from_ns(coverage.from_unix_ns()), wall_from_ns(coverage.to_unix_ns())});
  return answer;
}

}  // namespace kheat
