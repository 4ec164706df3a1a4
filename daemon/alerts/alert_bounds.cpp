#include "daemon/alerts/alert_bounds.h"

#include <fmt/format.h>

#include "daemon/query/engine/bounds_met.h"

namespace kheat {
namespace {

struct AlertBound {
  std::string name;
  std::string effect;
  std::string remedy;
};

AlertBound most_firing_bound(const std::string& rule) {
  return {"alerts_firing",
          fmt::format("Rule {} left out some that are hot, since at most {} fire for one rule.",
                      rule, RuleTracker::kMostFiring),
          "Raise its threshold, or split it into several."};
}

std::vector<AlertBound> alert_bounds_in(const AlertLog& alert_log, const BoundsByRule& bounds,
                                        TimeRange range) {
  const auto in_range = [range](const std::optional<TimeRange>& met) {
    return met && met->from <= range.to && met->to > range.from;
  };
  std::vector<AlertBound> met;
  if (const auto until = alert_log.forgotten_until(); until && *until > range.from) {
    met.push_back({"alerts_kept",
                   fmt::format("Only {} resolved alerts are kept: those that ended before {} are "
                               "left out.",
                               AlertLog::kMostResolved, format_rfc3339(*until)),
                   "A rule that fires this often needs a higher threshold or a longer for."});
  }
  for (const auto& [rule, its] : bounds) {
    if (in_range(its.most_firing)) met.push_back(most_firing_bound(rule));
    if (!in_range(its.most_subjects)) continue;
    met.push_back(
        {"alerts_modules",
         fmt::format("Rule {} forgot the costs of some subjects, since it follows at most "
                     "{}.",
                     rule, RuleTracker::kMostSubjects),
         "Narrow its patterns, or exclude what keeps taking new names."});
  }
  return met;
}

}  // namespace

void add_alert_bounds(v1::Coverage& coverage, const AlertLog& alert_log, const BoundsByRule& bounds,
                      TimeRange range) {
  for (const AlertBound& bound : alert_bounds_in(alert_log, bounds, range)) {
    add_bound(coverage, bound.name, "", bound.effect + ' ' + bound.remedy);
  }
}

std::vector<std::string> rules_held_back(const BoundsByRule& bounds, WallTime now) {
  std::vector<std::string> sentences;
  for (const auto& [rule, its] : bounds) {
    if (!its.most_firing || now - its.most_firing->to > 15 * kSecond) continue;
    const AlertBound bound = most_firing_bound(rule);
    sentences.push_back(bound.effect + ' ' + bound.remedy);
  }
  return sentences;
}

void report_alert_bounds(const AlertLog& alert_log, const BoundsByRule& bounds, WallTime now,
                         Health& health) {
  for (const AlertBound& bound : alert_bounds_in(alert_log, bounds, {now - kDay, now + kDay})) {
    health.features.push_back({bound.name, false, bound.effect, bound.remedy});
  }
  for (std::string& problem : rules_held_back(bounds, now)) {
    health.problems.push_back(std::move(problem));
  }
}

}  // namespace kheat
