#include "daemon/alerts/alert_views.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>

#include "common/error.h"
#include "common/text.h"
#include "daemon/alerts/alert_bounds.h"
#include "daemon/query/engine/bounds_met.h"
#include "daemon/query/engine/filter.h"
#include "daemon/query/engine/scan.h"

namespace kheat {
namespace {

constexpr int kMostPatterns = 100;

Needs needs_of(std::span<const AlertRule> rules) {
  Needs needs{.processes = false, .functions = false};
  for (const AlertRule& rule : rules) {
    needs.cpus = needs.cpus || rule.cpus;
    needs.tables = needs.tables || rule.measure != kCpuTime;
  }
  return needs;
}

bool was_open_in(const v1::Alert& alert, TimeRange range) {
  return wall_from_ns(alert.started_unix_ns()) <= range.to &&
         (is_open(alert) || wall_from_ns(alert.ended_unix_ns()) > range.from);
}

bool became_usual(const v1::Alert& alert) {
  return alert.usual_unknown() &&
         Nanos(alert.ended_unix_ns() - alert.started_unix_ns()) >= RuleTracker::kProbation;
}

AlertRule described_rule(const v1::TryRuleRequest& request) {
  AlertRule rule{.name = "trial"};
  if (!request.measure().empty()) set_measure(rule, request.measure());
  set_above(rule, request.above());
  if (request.modules_size() + request.exclude_size() > kMostPatterns) {
    throw UsageError("the rule has too many patterns",
                     fmt::format("the limit is {}", kMostPatterns));
  }
  if (!request.modules().empty()) {
    rule.modules.assign(request.modules().begin(), request.modules().end());
  }
  for (const std::string& pattern : rule.modules) {
    if (!is_beyond_rules(pattern)) continue;
    throw UsageError(fmt::format("rules cannot watch {}", in_quotes(pattern)),
                     "they test only kernel modules and BPF programs",
                     fmt::format("see what it cost with: kheat top --module '{}' --since 1h",
                                 pattern.substr(0, 80)));
  }
  rule.exclude.assign(request.exclude().begin(), request.exclude().end());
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

std::string rule_state(const AlertRule& rule, const AlertLog& alert_log) {
  std::string state = rule.enabled ? "ok" : "disabled";
  for (const AlertLog::Entry& entry : alert_log.entries()) {
    if (entry.alert.rule() == rule.name && is_open(entry.alert) && state != "firing") {
      state = entry.alert.state();
    }
  }
  return state;
}

void mark_untested(v1::AlertsAnswer& answer, const std::string& sentence) {
  if (std::count(answer.untested().begin(), answer.untested().end(), sentence) != 0) return;
  answer.add_untested(sentence);
}

void mark_blind(v1::AlertsAnswer& answer, const AlertRule& rule) {
  for (v1::RuleStatus& status : *answer.mutable_rules()) {
    if (status.name() == rule.name && status.state() != "firing") status.set_state("blind");
  }
}

// What a trial's windows held: which code, which CPUs, and how much time only as coarse means.
class TrialWindows {
 public:
  explicit TrialWindows(Nanos shortest_span) : shortest_span_(shortest_span) {}

  void add(const Window& window) {
    known.add(window);
    for (const CpuTally& tally : window.cpus) cpus_.insert(tally.cpu);
    left_out_.insert(window.left_out.begin(), window.left_out.end());
    // A window that closed a little late hides no rise that a rule would fire for.
    if (window.covered <= std::max(2 * kSecond, shortest_span_ / 2)) return;
    coarse_ += window.covered;
    coarsest_ = std::max(coarsest_, window.covered);
  }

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
  Nanos shortest_span_;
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
  } else if (blind && !tracker.is_blind()) {
    mark_untested(answer, fmt::format("Rule {} tested nothing: it needs {} of data in one piece.",
                                      rule.name, format_duration(rule.span)));
  }
  const std::vector<RuleFault> faults = faults_of(rule, seen.host());
  for (const RuleFault& fault : faults) {
    mark_untested(answer, fault.what);
    blind = blind || fault.total;
  }
  std::size_t idle_patterns = 0;
  for (const std::string& pattern : rule.modules) {
    const auto why = why_untested(pattern, {&rule, 1}, seen.known.names());
    if (!why) continue;
    mark_untested(answer, *why);
    ++idle_patterns;
  }
  if (blind || idle_patterns == rule.modules.size()) mark_blind(answer, rule);
}

}  // namespace

RuleTracker tracker_with_history(const AlertRule& rule, const Archive& archive, WallTime until,
                                 const AlertLog& alert_log) {
  RuleTracker tracker(rule);
  // History drops the CPU after an hour.
  const Nanos memory = rule.cpus ? 30 * kMinute : RuleTracker::kMemory;
  Needs needs = needs_of({&rule, 1});
  needs.samples = rule.measure == kCpuTime;
  archive.scan({until - memory, until}, needs, [&](const WindowPtr& window) {
    tracker.learn(*window, [&](const ModuleName& module) {
      return std::any_of(
          alert_log.entries().begin(), alert_log.entries().end(), [&](const auto& entry) {
            return was_open_in(entry.alert, {window->start, window->end}) &&
                   !became_usual(entry.alert) && entry.alert.module() == module.name &&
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
                           const v1::Filter& filter) {
  AlertLog alert_log;
  Needs needs = needs_of(rules);
  needs.step = kSecond;
  std::vector<RuleTracker> trackers;
  Nanos shortest_span = kLongestRuleSpan;
  for (const AlertRule& rule : rules) {
    shortest_span = std::min(shortest_span, rule.span);
    if (rule.cpus) require_dimension(input, Dimension::cpu, "a rule on single CPUs");
    trackers.push_back(tracker_with_history(rule, input.archive, input.range.from, alert_log));
  }
  TrialWindows seen(shortest_span);
  seen.known.add(input);
  const v1::Coverage coverage = scan_windows(input, needs, [&](const WindowPtr& window) {
    seen.add(*window);
    for (RuleTracker& tracker : trackers) {
      for (const Transition& step : tracker.observe(*window)) alert_log.apply(tracker.rule(), step);
    }
  });
  v1::AlertsAnswer answer = list_alerts(alert_log, rules);
  *answer.mutable_coverage() = coverage;
  answer.set_trial(true);
  answer.set_omitted(static_cast<std::uint32_t>(alert_log.forgotten()));

  BoundsByRule bounds;
  for (const RuleTracker& tracker : trackers) {
    mark_tried_rule(answer, tracker, seen);
    bounds[tracker.rule().name] = tracker.bounds();
  }
  mark_unwatched(answer, filter, rules, seen.known);
  seen.add_bounds(*answer.mutable_coverage());
  add_alert_bounds(*answer.mutable_coverage(), alert_log, bounds,
                   {wall_from_ns(coverage.from_unix_ns()), wall_from_ns(coverage.to_unix_ns())});
  return answer;
}

void KnownCode::add(const std::vector<LoadedImage>& loaded) {
  for (const LoadedImage& image : loaded) names_.insert({image.kind, image.name});
}

void KnownCode::add(const QueryInput& input) {
  if (input.loaded_images) add(input.loaded_images());
  for (const Event& event : input.archive.events(input.range)) {
    if (is_loadable(event.image_kind)) names_.insert({event.image_kind, event.name});
  }
}

void KnownCode::add(const Window& window) {
  if (!window.catalog || catalog_.lock() == window.catalog) return;
  catalog_ = window.catalog;
  for (const Image& image : window.catalog->images) names_.insert({image.kind, image.name});
}

void mark_unable_rules(v1::AlertsAnswer& answer, const std::vector<AlertRule>& rules,
                       const RuleHost& host) {
  for (const AlertRule& rule : rules) {
    if (!rule.enabled) continue;
    for (const RuleFault& fault : faults_of(rule, host)) {
      if (!fault.total) continue;
      mark_untested(answer, fault.what);
      mark_blind(answer, rule);
    }
  }
}

void mark_unwatched(v1::AlertsAnswer& answer, const v1::Filter& filter,
                    std::vector<AlertRule> rules, const KnownCode& known) {
  if (filter.modules().empty()) return;
  std::erase_if(rules, [](const AlertRule& rule) { return !rule.enabled; });
  // An alert can outlast its module.
  std::set<ModuleName> names = known.names();
  for (const v1::Alert& alert : answer.rows()) {
    if (!alert.module().empty()) names.insert(module_of(alert));
  }
  for (const std::string& pattern : filter.modules()) {
    if (const auto why = why_untested(pattern, rules, names)) mark_untested(answer, *why);
  }
}

v1::AlertsAnswer list_alerts(const AlertLog& alert_log, const std::vector<AlertRule>& rules,
                             std::optional<std::uint64_t> revision) {
  v1::AlertsAnswer answer;
  for (const AlertRule& rule : rules) {
    v1::RuleStatus& status = *answer.add_rules();
    status.set_name(rule.name);
    status.set_condition(describe(rule));
    if (rule.measure != kCpuTime) status.set_measure(rule.measure.name);
    status.set_state(rule_state(rule, alert_log));
  }
  for (const bool open : {true, false}) {
    for (auto entry = alert_log.entries().rbegin(); entry != alert_log.entries().rend(); ++entry) {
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
